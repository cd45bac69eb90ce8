rule_files:
  - alerts.yml

# Each instance is named after its story.
tests:
  - name: down, but not for a restart or another job
    interval: 1m
    input_series:
      - series: up{job="reaper", instance="dead"}
        values: 0x30
      - series: up{job="reaper", instance="restarted"}
        values: 1x10 0x5 1x15
      - series: reaper_node_info{instance="dead", node_name="client-1", node_id="5f3a9c1e"}
        values: 1 stale
      - series: up{job="node", instance="other"}
        values: 0x30
    alert_rule_test:
      - alertname: ReaperDown
        eval_time: 14m
        exp_alerts: []
      - alertname: ReaperDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: dead, job: reaper}
            exp_annotations:
              summary: reaper on dead cannot be scraped.
              node: client-1 5f3a9c1e
              runbook: runbook.md#reaperdown

  - name: no success, but not for a start or one failed sweep
    interval: 1m
    input_series:
      - series: reaper_last_success_timestamp_seconds{instance="healthy"}
        values: 0+60x60
      - series: reaper_last_success_timestamp_seconds{instance="stalled"}
        values: 0+60x10 600x50
      - series: reaper_last_success_timestamp_seconds{instance="never-succeeded"}
        values: _x20 0x40
      - series: reaper_last_success_timestamp_seconds{instance="slow-start"}
        values: _x30 0x5 2160+60x24
      - series: reaper_last_success_timestamp_seconds{instance="one-failed-sweep"}
        values: 0+60x35 0x6 2580+60x17
    alert_rule_test:
      - alertname: ReaperNoRecentSuccess
        eval_time: 34m
        exp_alerts: []
      - alertname: ReaperNoRecentSuccess
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning, instance: never-succeeded}
            exp_annotations:
              summary: reaper on never-succeeded is not completing its passes.
              node: ''
              runbook: runbook.md#reapernorecentsuccess
      - alertname: ReaperNoRecentSuccess
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, instance: never-succeeded}
            exp_annotations:
              summary: reaper on never-succeeded is not completing its passes.
              node: ''
              runbook: runbook.md#reapernorecentsuccess
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations:
              summary: reaper on stalled is not completing its passes.
              node: ''
              runbook: runbook.md#reapernorecentsuccess

  - name: failures that go on, but not a single one
    interval: 1m
    input_series:
      - series: reaper_removal_failures_total{instance="container", engine="docker", kind="task"}
        values: 0+2x40
      - series: reaper_removal_failures_total{instance="container", engine="podman", kind="task"}
        values: 0+1x40
      - series: reaper_removal_failures_total{instance="once", engine="docker", kind="task"}
        values: 0 0 1x38
      - series: reaper_network_release_failures_total{instance="container"}
        values: 0x40
      - series: reaper_network_release_failures_total{instance="network"}
        values: 0+1x40
      - series: reaper_item_outcomes_total{instance="network", kind="network", outcome="failed"}
        values: 0+1x40
      - series: reaper_item_outcomes_total{instance="repair", kind="repair", outcome="failed"}
        values: 0+1x40
      - series: reaper_item_outcomes_total{instance="busy", kind="helper", outcome="stopped"}
        values: 0+1x40
    alert_rule_test:
      - alertname: ReaperRemovalsFailing
        eval_time: 15m
        exp_alerts: []
      - alertname: ReaperRemovalsFailing
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, instance: container}
            exp_annotations:
              summary: reaper on container keeps failing to remove, release or repair something.
              node: ''
              runbook: runbook.md#reaperremovalsfailing
          - exp_labels: {severity: warning, instance: network}
            exp_annotations:
              summary: reaper on network keeps failing to remove, release or repair something.
              node: ''
              runbook: runbook.md#reaperremovalsfailing
          - exp_labels: {severity: warning, instance: repair}
            exp_annotations:
              summary: reaper on repair keeps failing to remove, release or repair something.
              node: ''
              runbook: runbook.md#reaperremovalsfailing

  - name: orphans that stay, but not in a dry run
    interval: 1m
    input_series:
      - series: reaper_oldest_orphan_timestamp_seconds{instance="stays"}
        values: 1x70
      - series: reaper_dry_run{instance="stays"}
        values: 0x70
      - series: reaper_oldest_orphan_timestamp_seconds{instance="observing"}
        values: 1x70
      - series: reaper_dry_run{instance="observing"}
        values: 1x70
      - series: reaper_oldest_orphan_timestamp_seconds{instance="old-but-just-orphaned"}
        values: 0x60 1x10
      - series: reaper_dry_run{instance="old-but-just-orphaned"}
        values: 0x70
    alert_rule_test:
      - alertname: ReaperOrphansPersisting
        eval_time: 59m
        exp_alerts: []
      - alertname: ReaperOrphansPersisting
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stays}
            exp_annotations:
              summary: stays has had orphans for an hour.
              node: ''
              runbook: runbook.md#reaperorphanspersisting

  - name: the brake
    interval: 1m
    input_series:
      - series: reaper_brake_engaged{instance="braking"}
        values: 1x10
      - series: reaper_node_info{instance="braking", node_name="client-1", node_id="0-before-the-loss-of-state"}
        values: 1 1 stale
      - series: reaper_node_info{instance="braking", node_name="client-1", node_id="5f3a9c1e"}
        values: _ _ 1x8
      - series: reaper_brake_engaged{instance="free"}
        values: 0x10
    alert_rule_test:
      - alertname: ReaperBrakeEngaged
        eval_time: 4m
        exp_alerts: []
      - alertname: ReaperBrakeEngaged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: braking}
            exp_annotations:
              summary: braking has more running orphans than --max-stops lets reaper stop.
              node: client-1 5f3a9c1e
              runbook: runbook.md#reaperbrakeengaged

  - name: dead ports, but no other finding
    interval: 1m
    input_series:
      - series: reaper_findings{instance="lost", code="network-lost"}
        values: 1x15
      - series: reaper_findings{instance="lost", code="task-outside-network"}
        values: 0x15
      - series: reaper_findings{instance="reloaded", code="path-broken"}
        values: 1x15
      - series: reaper_findings{instance="outside", code="task-outside-network"}
        values: 2x15
      - series: reaper_findings{instance="untidy", code="leftover-directory"}
        values: 3x15
    alert_rule_test:
      - alertname: ReaperAllocationWithoutNetwork
        eval_time: 9m
        exp_alerts: []
      - alertname: ReaperAllocationWithoutNetwork
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: lost}
            exp_annotations:
              summary: Nomad calls an allocation on lost running, but its ports are dead.
              node: ''
              runbook: runbook.md#reaperallocationwithoutnetwork
          - exp_labels: {severity: critical, instance: reloaded}
            exp_annotations:
              summary: Nomad calls an allocation on reloaded running, but its ports are dead.
              node: ''
              runbook: runbook.md#reaperallocationwithoutnetwork
          - exp_labels: {severity: critical, instance: outside}
            exp_annotations:
              summary: Nomad calls an allocation on outside running, but its ports are dead.
              node: ''
              runbook: runbook.md#reaperallocationwithoutnetwork

  - name: ReaperTaskNotRunning, but not for a finding that passes or for another code
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="container-missing"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="stuck-task"}', values: 1x70}
      - {series: 'reaper_findings{instance="mended", code="container-missing"}', values: 1x5 0x65}
      - {series: 'reaper_findings{instance="other", code="network-lost"}', values: 1x70}
    alert_rule_test:
      - alertname: ReaperTaskNotRunning
        eval_time: 9m
        exp_alerts: []
      - alertname: ReaperTaskNotRunning
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: troubled, code: container-missing}
            exp_annotations:
              summary: Nomad calls a task on troubled running, but it has ended (container-missing).
              node: ''
              runbook: runbook.md#reapertasknotrunning
          - exp_labels: {severity: critical, instance: troubled, code: stuck-task}
            exp_annotations:
              summary: Nomad calls a task on troubled running, but it has ended (stuck-task).
              node: ''
              runbook: runbook.md#reapertasknotrunning

  - name: ReaperReplacementBlocked, but not for a finding that passes or for another code
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="leftover-process"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="disconnected-copy"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="port-held"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="storage-record"}', values: 1x70}
      - {series: 'reaper_findings{instance="mended", code="leftover-process"}', values: 1x5 0x65}
      - {series: 'reaper_findings{instance="other", code="network-lost"}', values: 1x70}
    alert_rule_test:
      - alertname: ReaperReplacementBlocked
        eval_time: 14m
        exp_alerts: []
      - alertname: ReaperReplacementBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: troubled, code: leftover-process}
            exp_annotations:
              summary: Something old on troubled may hold the port or the name of live work (leftover-process).
              node: ''
              runbook: runbook.md#reaperreplacementblocked
          - exp_labels: {severity: critical, instance: troubled, code: disconnected-copy}
            exp_annotations:
              summary: Something old on troubled may hold the port or the name of live work (disconnected-copy).
              node: ''
              runbook: runbook.md#reaperreplacementblocked
          - exp_labels: {severity: critical, instance: troubled, code: port-held}
            exp_annotations:
              summary: Something old on troubled may hold the port or the name of live work (port-held).
              node: ''
              runbook: runbook.md#reaperreplacementblocked
          - exp_labels: {severity: critical, instance: troubled, code: storage-record}
            exp_annotations:
              summary: Something old on troubled may hold the port or the name of live work (storage-record).
              node: ''
              runbook: runbook.md#reaperreplacementblocked

  - name: ReaperCleanupBlocked, but not for a finding that passes or for another code
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="resists-removal"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="unreadable-allocation"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="cni-plugin-missing"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="cni-cache-damaged"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="container-in-use"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="stale-client-state"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="foreign-mount"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="unreleasable-rules"}', values: 1x70}
      - {series: 'reaper_findings{instance="mended", code="resists-removal"}', values: 1x5 0x65}
      - {series: 'reaper_findings{instance="other", code="network-lost"}', values: 1x70}
    alert_rule_test:
      - alertname: ReaperCleanupBlocked
        eval_time: 59m
        exp_alerts: []
      - alertname: ReaperCleanupBlocked
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, instance: troubled, code: resists-removal}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (resists-removal).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: unreadable-allocation}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (unreadable-allocation).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: cni-plugin-missing}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (cni-plugin-missing).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: cni-cache-damaged}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (cni-cache-damaged).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: container-in-use}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (container-in-use).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: stale-client-state}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (stale-client-state).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: foreign-mount}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (foreign-mount).
              node: ''
              runbook: runbook.md#reapercleanupblocked
          - exp_labels: {severity: warning, instance: troubled, code: unreleasable-rules}
            exp_annotations:
              summary: reaper on troubled needs help to finish a clean-up (unreleasable-rules).
              node: ''
              runbook: runbook.md#reapercleanupblocked

  - name: ReaperLeftovers, but not for a finding that passes or for another code
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="leftover-directory"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="leftover-secrets"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="leftover-firewall"}', values: 1x70}
      - {series: 'reaper_findings{instance="troubled", code="leftover-helpers"}', values: 1x70}
      - {series: 'reaper_findings{instance="mended", code="leftover-directory"}', values: 1x5 0x65}
      - {series: 'reaper_findings{instance="other", code="network-lost"}', values: 1x70}
    alert_rule_test:
      - alertname: ReaperLeftovers
        eval_time: 59m
        exp_alerts: []
      - alertname: ReaperLeftovers
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, instance: troubled, code: leftover-directory}
            exp_annotations:
              summary: troubled has had leftovers of dead allocations for an hour (leftover-directory).
              node: ''
              runbook: runbook.md#reaperleftovers
          - exp_labels: {severity: warning, instance: troubled, code: leftover-secrets}
            exp_annotations:
              summary: troubled has had leftovers of dead allocations for an hour (leftover-secrets).
              node: ''
              runbook: runbook.md#reaperleftovers
          - exp_labels: {severity: warning, instance: troubled, code: leftover-firewall}
            exp_annotations:
              summary: troubled has had leftovers of dead allocations for an hour (leftover-firewall).
              node: ''
              runbook: runbook.md#reaperleftovers
          - exp_labels: {severity: warning, instance: troubled, code: leftover-helpers}
            exp_annotations:
              summary: troubled has had leftovers of dead allocations for an hour (leftover-helpers).
              node: ''
              runbook: runbook.md#reaperleftovers

  - name: ReaperDockerIsPodman, but not for a finding that passes or for another code
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="docker-is-podman"}', values: 1x70}
      - {series: 'reaper_findings{instance="mended", code="docker-is-podman"}', values: 1x5 0x65}
      - {series: 'reaper_findings{instance="other", code="network-lost"}', values: 1x70}
    alert_rule_test:
      - alertname: ReaperDockerIsPodman
        eval_time: 59m
        exp_alerts: []
      - alertname: ReaperDockerIsPodman
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, instance: troubled, code: docker-is-podman}
            exp_annotations:
              summary: Nomad's Docker driver on troubled talks to Podman.
              node: ''
              runbook: runbook.md#reaperdockerispodman

  - name: ReaperDataStranded
    interval: 1m
    input_series:
      - {series: 'reaper_findings{instance="troubled", code="sticky-disk"}', values: 1x10}
      - {series: 'reaper_findings{instance="mended", code="sticky-disk"}', values: 1x2 0x8}
    alert_rule_test:
      - alertname: ReaperDataStranded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: troubled, code: sticky-disk}
            exp_annotations:
              summary: troubled has data that no allocation uses any more (sticky-disk).
              node: ''
              runbook: runbook.md#reaperdatastranded

  - name: a forgotten pause
    interval: 4m
    input_series:
      - series: reaper_paused{instance="forgotten"}
        values: 1x375
      - series: reaper_paused{instance="resumed"}
        values: 1x300 0x75
    alert_rule_test:
      - alertname: ReaperPausedForLong
        eval_time: 23h
        exp_alerts: []
      - alertname: ReaperPausedForLong
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, instance: forgotten}
            exp_annotations:
              summary: reaper on forgotten has been paused for a day.
              node: ''
              runbook: runbook.md#reaperpausedforlong
