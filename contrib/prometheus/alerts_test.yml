rule_files:
  - alerts.yml

# Each instance is named after its story. test/contrib writes the tests of the alerts on findings.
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
              next: systemctl status reaper
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperdown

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
              next: reaper doctor
              runbook: file:///usr/share/doc/reaper/runbook.md#reapernorecentsuccess
      - alertname: ReaperNoRecentSuccess
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, instance: never-succeeded}
            exp_annotations:
              summary: reaper on never-succeeded is not completing its passes.
              node: ''
              next: reaper doctor
              runbook: file:///usr/share/doc/reaper/runbook.md#reapernorecentsuccess
          - exp_labels: {severity: warning, instance: stalled}
            exp_annotations:
              summary: reaper on stalled is not completing its passes.
              node: ''
              next: reaper doctor
              runbook: file:///usr/share/doc/reaper/runbook.md#reapernorecentsuccess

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
              next: journalctl -t reaper -p err
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperremovalsfailing
          - exp_labels: {severity: warning, instance: network}
            exp_annotations:
              summary: reaper on network keeps failing to remove, release or repair something.
              node: ''
              next: journalctl -t reaper -p err
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperremovalsfailing
          - exp_labels: {severity: warning, instance: repair}
            exp_annotations:
              summary: reaper on repair keeps failing to remove, release or repair something.
              node: ''
              next: journalctl -t reaper -p err
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperremovalsfailing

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
              next: reaper sweep --dry-run
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperorphanspersisting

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
              next: reaper sweep --dry-run --max-stops 1000
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperbrakeengaged

  - name: settings that were not loaded, but not those about to be
    interval: 1m
    input_series:
      - {series: 'reaper_settings_current{instance="refused"}', values: 0x20}
      - {series: 'reaper_settings_current{instance="reloaded"}', values: 0x5 1x15}
    alert_rule_test:
      - alertname: ReaperSettingsNotLoaded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: refused}
            exp_annotations:
              summary: reaper on refused runs with other settings than its file has.
              next: reaper check-settings && systemctl reload reaper
              node: ''
              runbook: file:///usr/share/doc/reaper/runbook.md#reapersettingsnotloaded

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
              next: reaper sweep --dry-run
              runbook: file:///usr/share/doc/reaper/runbook.md#reaperpausedforlong
