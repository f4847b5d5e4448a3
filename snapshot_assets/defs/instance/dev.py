"""`dagster dev`, with our web server and daemon in place of the plain ones."""

from collections.abc import Sequence
from typing import Any

# The command has no option for either, and alone knows how to share one code server.
from dagster._cli import dev

OURS = {"dagster_webserver": f"{__package__}.webserver", "dagster._daemon": f"{__package__}.daemon"}


def main() -> None:
    start = vars(dev)["open_ipc_subprocess"]

    def start_ours(command: Sequence[str], **options: Any) -> Any:
        return start([OURS.get(word, word) for word in command], **options)

    vars(dev)["open_ipc_subprocess"] = start_ours
    dev.dev_command()


if __name__ == "__main__":
    main()
