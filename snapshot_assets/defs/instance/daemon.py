"""Dagster's daemon, looking at backfills more often."""

# No setting changes the 30 seconds that each stage of a backfill would wait.
from dagster._daemon import cli, controller

BACKFILL_SECONDS = 5

if __name__ == "__main__":
    vars(controller)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = BACKFILL_SECONDS
    cli.main()
