# The Dagster instance of `snapshot-assets ui`. Set no `concurrency.runs.tag_concurrency_limits` here:
# they would replace the limits that the coordinator takes from the performance profile.

run_coordinator:
  module: snapshot_assets.defs.instance.coordinator
  class: StratifiedRunCoordinator
  config:
    max_concurrent_runs: -1
    dequeue_interval_seconds: 1
    dequeue_use_threads: true
    dequeue_num_workers: 8

run_launcher:
  module: snapshot_assets.defs.instance.launcher
  class: LocalRunLauncher

run_monitoring:
  enabled: true
  poll_interval_seconds: 5
  max_resume_run_attempts: 0

sensors:
  use_threads: true
  num_workers: 3

retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30

telemetry:
  enabled: false

nux:
  enabled: false
