import subprocess
import sys

from snapshot_assets.core.remedies import command, worded_by
from snapshot_assets.defs import wording
from snapshot_assets.defs.graph import build_definitions
from snapshot_assets.defs.resources import Mirror, Performance, Source


def test_remedies_name_only_jobs_and_settings_that_exist():
    assert set(wording._JOBS.values()) <= {job.name for job in build_definitions().jobs}
    assert {*Mirror.model_fields, *Source.model_fields, *Performance.model_fields} >= wording._SETTINGS
    with worded_by(wording.DAGSTER):
        assert command("run_all", root_dir="/data", columns="all") == "Materialize all with columns: all"


def test_a_worker_can_word_remedies_without_loading_dagster():
    code = f"import sys, {wording.__name__}; assert 'dagster' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
