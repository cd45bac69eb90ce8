# Alerts for reaper. Each has an entry of the same name in docs/runbook.md, which the packages
# install as /usr/share/doc/reaper/runbook.md. Test with: promtool test rules alerts_test.yml
#
# "critical" means that work is down, and should page. "warning" is a ticket. Every finding's code
# is matched by one rule.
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
          # The node's name and ID. For a host that is down, they are those of the last hour.
          node: &node >-
            {{ with printf "reaper_node_info{instance=%[1]q} or on () last_over_time(reaper_node_info{instance=%[1]q}[1h])" $labels.instance | query -}}
            {{ . | first | label "node_name" }} {{ . | first | label "node_id" }}
            {{- end }}
          runbook: runbook.md#reaperdown

      # The timestamp is 0 until the first success. "for" is what keeps a start from firing this.
      - alert: ReaperNoRecentSuccess
        expr: time() - reaper_last_success_timestamp_seconds > 15 * 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} is not completing its passes.
          node: *node
          runbook: runbook.md#reapernorecentsuccess

      # The window is shorter than "for", so a failure that the next pass mends stays quiet.
      - alert: ReaperRemovalsFailing
        expr: >-
          sum without (engine, kind) (increase(reaper_removal_failures_total[15m])) > 0
          or increase(reaper_network_release_failures_total[15m]) > 0
          or sum without (kind, outcome) (increase(reaper_item_outcomes_total{outcome="failed"}[15m])) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} keeps failing to remove, release or repair something.
          node: *node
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
          node: *node
          runbook: runbook.md#reaperorphanspersisting

      - alert: ReaperBrakeEngaged
        expr: reaper_brake_engaged == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has more running orphans than --max-stops lets reaper stop.'
          node: *node
          runbook: runbook.md#reaperbrakeengaged

      - alert: ReaperAllocationWithoutNetwork
        expr: sum without (code) (reaper_findings{code=~"network-lost|path-broken|task-outside-network"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Nomad calls an allocation on {{ $labels.instance }} running, but its ports are dead.
          node: *node
          runbook: runbook.md#reaperallocationwithoutnetwork

      - alert: ReaperTaskNotRunning
        expr: reaper_findings{code=~"container-missing|stuck-task"} > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Nomad calls a task on {{ $labels.instance }} running, but it has ended ({{ $labels.code }}).
          node: *node
          runbook: runbook.md#reapertasknotrunning

      - alert: ReaperReplacementBlocked
        expr: reaper_findings{code=~"leftover-process|disconnected-copy|port-held|storage-record"} > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: Something old on {{ $labels.instance }} may hold the port or the name of live work ({{ $labels.code }}).
          node: *node
          runbook: runbook.md#reaperreplacementblocked

      - alert: ReaperDataStranded
        expr: reaper_findings{code=~"sticky-disk"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has data that no allocation uses any more ({{ $labels.code }}).'
          node: *node
          runbook: runbook.md#reaperdatastranded

      - alert: ReaperCleanupBlocked
        expr: reaper_findings{code=~"resists-removal|unreadable-allocation|cni-plugin-missing|cni-cache-damaged|container-in-use|stale-client-state|foreign-mount|unreleasable-rules"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} needs help to finish a clean-up ({{ $labels.code }}).
          node: *node
          runbook: runbook.md#reapercleanupblocked

      - alert: ReaperLeftovers
        expr: reaper_findings{code=~"leftover-directory|leftover-secrets|leftover-firewall|leftover-helpers"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has had leftovers of dead allocations for an hour ({{ $labels.code }}).'
          node: *node
          runbook: runbook.md#reaperleftovers

      - alert: ReaperDockerIsPodman
        expr: reaper_findings{code="docker-is-podman"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Nomad's Docker driver on {{ $labels.instance }} talks to Podman.
          node: *node
          runbook: runbook.md#reaperdockerispodman

      - alert: ReaperPausedForLong
        expr: reaper_paused == 1
        for: 24h
        labels:
          severity: info
        annotations:
          summary: reaper on {{ $labels.instance }} has been paused for a day.
          node: *node
          runbook: runbook.md#reaperpausedforlong
