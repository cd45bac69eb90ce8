# Alerts for reaper. The annotation "next" says what to type on the host, and "runbook" leads to
# the manual that the packages install there. Test with: promtool test rules alerts_test.yml
#
# "critical" means that work is down, and should page. "warning" is a ticket. Every finding's code
# is matched by one rule. With scrapes and evaluations 15 s apart, a page follows its finding within 90 s.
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
          next: systemctl status reaper
          runbook: file:///usr/share/doc/reaper/runbook.md#reaperdown

      # The timestamp is 0 until the first success. "for" is what keeps a start from firing this.
      - alert: ReaperNoRecentSuccess
        expr: time() - reaper_last_success_timestamp_seconds > 15 * 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} is not completing its passes.
          node: *node
          next: reaper doctor
          runbook: file:///usr/share/doc/reaper/runbook.md#reapernorecentsuccess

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
          next: journalctl -t reaper -p err
          runbook: file:///usr/share/doc/reaper/runbook.md#reaperremovalsfailing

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
          next: reaper sweep --dry-run
          runbook: file:///usr/share/doc/reaper/runbook.md#reaperorphanspersisting

      - alert: ReaperBrakeEngaged
        expr: reaper_brake_engaged == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has more running orphans than --max-stops lets reaper stop.'
          node: *node
          next: reaper sweep --dry-run --max-stops 1000
          runbook: file:///usr/share/doc/reaper/runbook.md#reaperbrakeengaged

      - alert: ReaperAllocationWithoutNetwork
        expr: reaper_findings{code=~"network-lost|path-broken|task-outside-network"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Nomad calls an allocation on {{ $labels.instance }} running, but its ports are dead ({{ $labels.code }}).
          # A line for each finding: the job, the allocation, and what to type on the host.
          next: &next |-
            {{ range printf "reaper_finding_last_seen_timestamp_seconds{instance=%q,code=%q}" $labels.instance $labels.code | query | sortByLabel "alloc_id" -}}
            {{ with .Labels.nomad_job }}Job {{ . }}, {{ end }}{{ with .Labels.alloc_id }}allocation {{ printf "%.8s" . }}: {{ end }}{{ .Labels.next }}{{ with .Labels.caveat }}  # {{ . }}{{ end }}
            {{ end }}
          node: *node
          runbook: &finding file:///usr/share/doc/reaper/runbook.md#{{ $labels.code }}

      - alert: ReaperTaskNotRunning
        expr: reaper_findings{code=~"container-missing|stuck-task|system-job-down"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: A task that should run on {{ $labels.instance }} does not ({{ $labels.code }}).
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperReplacementBlocked
        expr: reaper_findings{code=~"port-held|storage-record|replacement-waits|disk-full"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Something on {{ $labels.instance }} is in the way of work that Nomad wants to run ({{ $labels.code }}).
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperDeadAddressPublished
        expr: reaper_findings{code=~"stale-registration"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Nomad sends a service's users to an address on {{ $labels.instance }} where nothing answers.
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperTaskUnmanaged
        expr: reaper_findings{code=~"disconnected-copy|leftover-process|unmanaged-task|not-stopped|logs-lost|registered-copy"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A task on {{ $labels.instance }} runs, but Nomad does not fully look after it ({{ $labels.code }}).
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperDataStranded
        expr: reaper_findings{code=~"sticky-disk|stranded-volume"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has data that no allocation can use ({{ $labels.code }}).'
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperDiskFilling
        expr: reaper_findings{code=~"disk-filling"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The disk of {{ $labels.instance }} is filling, and dead allocations hold some of it.
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperCleanupBlocked
        expr: reaper_findings{code=~"resists-removal|unreadable-allocation|cni-plugin-missing|cni-cache-damaged|container-in-use|stale-client-state|foreign-mount|unreleasable-rules"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} needs help to finish a clean-up ({{ $labels.code }}).
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperLeftovers
        expr: reaper_findings{code=~"leftover-directory|leftover-secrets|leftover-firewall|maybe-foreign|leftover-helpers|not-empty"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} has had leftovers of dead allocations for an hour ({{ $labels.code }}).'
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperDockerIsPodman
        expr: reaper_findings{code=~"docker-is-podman"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Nomad's Docker driver on {{ $labels.instance }} talks to Podman.
          next: *next
          node: *node
          runbook: *finding

      - alert: ReaperSettingsNotLoaded
        expr: reaper_settings_current == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: reaper on {{ $labels.instance }} runs with other settings than its file has.
          next: reaper check-settings && systemctl reload reaper
          node: *node
          runbook: file:///usr/share/doc/reaper/runbook.md#reapersettingsnotloaded

      - alert: ReaperPausedForLong
        expr: reaper_paused == 1
        for: 24h
        labels:
          severity: info
        annotations:
          summary: reaper on {{ $labels.instance }} has been paused for a day.
          node: *node
          next: reaper sweep --dry-run
          runbook: file:///usr/share/doc/reaper/runbook.md#reaperpausedforlong
