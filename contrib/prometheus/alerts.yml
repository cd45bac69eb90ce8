# Alerts for reaper. Each has an entry of the same name in docs/runbook.md, which the packages
# install as /usr/share/doc/reaper/runbook.md. Test with: promtool test rules alerts_test.yml
#
# Only ReaperDown needs the scrape job to be called "reaper". The rest work as well on what
# node_exporter reads from a --metrics-file, except ReaperRemovalsFailing: a file's counters cover
# one pass, so there a failure shows as ReaperNoRecentSuccess.
groups:
  - name: reaper
    rules:
      - alert: ReaperDown
        expr: up{job="reaper"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} cannot be scraped.
          runbook: runbook.md#reaperdown

      # The timestamp is 0 until the first success. "for" is what keeps a start from firing this.
      - alert: ReaperNoRecentSuccess
        expr: time() - reaper_last_success_timestamp_seconds > 15 * 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} is not completing its passes.
          runbook: runbook.md#reapernorecentsuccess

      # The window is shorter than "for", so a failure that the next pass mends stays quiet.
      - alert: ReaperRemovalsFailing
        expr: >-
          sum without (engine, kind) (increase(reaper_removal_failures_total[15m])) > 0
          or increase(reaper_network_release_failures_total[15m]) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} keeps failing to remove a container or release a network.
          runbook: runbook.md#reaperremovalsfailing

      # The timestamp is the orphan's creation, which may be months before it was orphaned, so
      # "for" does the timing. A dry run leaves orphans on purpose, and a pause has its own alert.
      - alert: ReaperOrphansPersisting
        expr: reaper_oldest_orphan_timestamp_seconds > 0 unless reaper_dry_run == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has had orphans for an hour.'
          runbook: runbook.md#reaperorphanspersisting

      - alert: ReaperBrakeEngaged
        expr: reaper_brake_engaged == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has more running orphans than --max-stops lets reaper stop.'
          runbook: runbook.md#reaperbrakeengaged

      - alert: ReaperAllocationWithoutNetwork
        expr: sum without (code) (reaper_findings{code=~"network-lost|task-outside-network"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Nomad calls an allocation on {{ $labels.instance }} running, but its ports are dead.
          runbook: runbook.md#reaperallocationwithoutnetwork

      - alert: ReaperPausedForLong
        expr: reaper_paused == 1
        for: 24h
        labels:
          severity: info
        annotations:
          summary: reaper on {{ $labels.instance }} has been paused for a day.
          runbook: runbook.md#reaperpausedforlong
