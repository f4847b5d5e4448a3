"""How early the ranking shows the studies that real reviews included, and what a whole review finds.

    python -m benchmarks.screening FOLDER [--asreview PYTHON]

FOLDER holds `NAME.jsonl.gz`, the screened records of a review as OpenAlex works, and `included.json`, which
lists the IDs that each review's authors included. The screened records are the corpus, and a random quarter
of the included studies are the keypapers.
"""

import argparse
import csv
import json
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from statistics import mean

import snapshot_assets as sa

INDIRECT = 1000
"""Every indirect work that these small corpora hold, so that the ranking alone chooses among them."""
INDIRECT_IN_THE_LOOP = 50
SIMULATE = """
import json, sys
import asreview, pandas
from asreview.models.models import get_ai_config
from asreview.models.queriers import TopDown
from asreview.models.stoppers import IsFittable

orders = []
for records, keypapers in json.load(sys.stdin):
    table = pandas.DataFrame(records).fillna("")
    until_both_labels = asreview.ActiveLearningCycle(querier=TopDown(), stopper=IsFittable())
    default = asreview.ActiveLearningCycle.from_meta(get_ai_config()["value"])
    simulation = asreview.Simulate(table, table["label"], [until_both_labels, default], print_progress=False)
    simulation.label(table.index[table["id"].isin(keypapers)].tolist())
    simulation.review()
    orders.append(simulation._results["label"].tolist()[len(keypapers):])
print(json.dumps(orders))
"""


class Review:
    def __init__(self, records: Path, included: list[str], folder: Path):
        self.included, self.folder, self.root = set(included), folder, folder / "root"
        raw = self.root / "snapshot/data/jsonl/works/updated_date=2026-01-01/part_0000.gz"
        raw.parent.mkdir(parents=True)
        shutil.copyfile(records, raw)
        assert sa.run_all(self.root).ok
        self.records = sa.sql(self.root, "SELECT id, title, abstract FROM works ORDER BY id").records

    def keypapers(self, draw):
        return random.Random(draw).sample(sorted(self.included), round(len(self.included) / 4))

    def search(self, keypapers=(), name="search", **options):
        output = self.folder / name
        sa.snowball(keypapers, snapshot=self.root, output=output, review=False, overwrite=True, **options)
        return sa.rank(output).to_pylist()

    def one_search(self, draw):
        keypapers = self.keypapers(draw)
        direct, wide = self.search(keypapers), self.search(keypapers, indirect=INDIRECT)
        by_links = sorted(
            direct, key=lambda w: (-w["direct_links"], -w["co_citations"] - w["shared_references"], w["id"])
        )
        fifth, wanted = round(len(direct) / 5), len(self.included) - len(keypapers)
        return {
            "First fifth": self.found(direct[:fifth]) / max(1, self.found(direct)),
            "First fifth, by links alone": self.found(by_links[:fifth]) / max(1, self.found(direct)),
            "Direct search": self.found(direct) / wanted,
            "Same effort, with indirect": self.found(wide[: len(direct)]) / wanted,
            "All indirect": self.found(wide) / wanted,
        }

    def whole_loop(self, draw, indirect):
        """Screen by the authors' decisions and continue, until none is included. Returns what was read."""
        read, number = [], 0
        offered = self.search(self.keypapers(draw), "0", indirect=indirect)
        while read.extend(offered) or self.found(offered):
            decisions = self.folder / "decisions.csv"
            with decisions.open("w", newline="") as file:
                words = ((w["id"], "include" if w["id"] in self.included else "exclude") for w in offered)
                csv.writer(file).writerows([("id", "decision"), *words])
            last, number = self.folder / str(number), number + 1
            offered = self.search(name=str(number), continue_from=last, decisions=[decisions])
        return read

    def loops(self, draw, simulated):
        keypapers = len(self.keypapers(draw))
        wanted, figures = len(self.included) - keypapers, {}
        for name, indirect in (("Direct", 0), (f"Indirect {INDIRECT_IN_THE_LOOP}", INDIRECT_IN_THE_LOOP)):
            read = self.whole_loop(draw, indirect)
            figures[f"{name}: read"] = len(read) / (len(self.records) - keypapers)
            figures[f"{name}: found"] = self.found(read) / wanted
            if simulated:
                figures[f"{name}: ASReview finds"] = sum(simulated[draw][: len(read)]) / wanted
        return figures

    def simulated(self, python, draws):
        """For each draw, the labels in the order in which ASReview's default model asks for them."""
        records = [{**record, "label": int(record["id"] in self.included)} for record in self.records]
        jobs = [(random.Random(n).sample(records, len(records)), self.keypapers(n)) for n in range(draws)]
        output = subprocess.check_output(
            [python, "-c", SIMULATE], input=json.dumps(jobs).encode(), cwd=self.folder
        )
        return json.loads(output.splitlines()[-1])

    def found(self, works):
        return sum(work["id"] in self.included for work in works)


def print_table(title, draws_by_review):
    rows = {
        name: {key: mean(d[key] for d in draws) for key in draws[0]}
        for name, draws in draws_by_review.items()
    }
    keys = list(next(iter(rows.values())))
    rows["Mean"] = {key: mean(row[key] for row in rows.values()) for key in keys}
    print(f"\n### {title}\n\n| Review | {' | '.join(keys)} |\n|---|{'--:|' * len(keys)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in row.values())} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=8, help="of keypapers, for one search")
    parser.add_argument("--loops", type=int, default=1, help="draws for the whole loop")
    asreview = os.environ.get("SNAPSHOT_ASSETS_TEST_ASREVIEW_PYTHON")
    parser.add_argument("--asreview", default=asreview, help="a Python that has ASReview")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        reviews = {
            name: Review(arguments.folder / f"{name}.jsonl.gz", included, Path(scratch, name))
            for name, included in json.loads((arguments.folder / "included.json").read_text()).items()
        }
        if draws := range(arguments.draws):
            print_table(
                "One search", {name: list(map(one.one_search, draws)) for name, one in reviews.items()}
            )
        if draws := range(arguments.loops):
            loops = {}
            for name, review in reviews.items():
                simulated = arguments.asreview and review.simulated(arguments.asreview, len(draws))
                loops[name] = [review.loops(draw, simulated) for draw in draws]
            print_table("The whole loop", loops)


if __name__ == "__main__":
    main()
