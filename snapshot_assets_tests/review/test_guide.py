import re
import shlex

from snapshot_assets_tests.review.samples import RECORDS, csv_rows
from snapshot_assets_tests.snowball.server import Api
from snapshot_assets_tests.support import CHECKOUT, cli, work


def test_the_reviewers_guide(tmp_path, monkeypatch):
    """Its commands for a terminal, against a local API that gains a citing work before the last."""
    blocks = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs" / "reviewer.md").read_text("utf-8"), re.DOTALL)
    commands = [shlex.split(line)[1:] for line in blocks[-1].splitlines()]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "included.ris").write_text("TY  - JOUR\nTI  - Keypaper one\nDO  - 10.1000/W1\nER  - \n")
    much_cited = [*RECORDS, *(work(n, [1]) for n in range(1000, 1250))]
    with Api(much_cited) as api:
        for command in commands:
            if command is commands[-1]:
                api.serve([*much_cited, work(12, [1])])
            cli(*command, *(["--endpoint", api.url] if command[0] == "snowball" else []))
    assert {"report.html", "screening.ris", "keypapers.csv"} <= {
        path.name for path in (tmp_path / "search").iterdir()
    }
    assert [row["title"] for row in csv_rows(tmp_path / "update" / "candidates.csv")] == ["Work 12"]
