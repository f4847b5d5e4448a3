from pathlib import Path

from snapshot_assets.core.duck import DuckDBConfig, spill_folder


def test_spill_folders_of_killed_jobs_go_and_all_others_stay(tmp_path):
    config, killed = DuckDBConfig(temp_directory=str(tmp_path)), tmp_path / "spill-0123456789abcdef"
    (mine := tmp_path / "spill-mine").mkdir()
    with spill_folder(config) as running:
        killed.mkdir()
        (killed / "block").touch()
        killed.with_suffix(".lock").touch()
        with spill_folder(config) as second:
            assert (Path(running).is_dir(), second != running, killed.exists()) == (True, True, False)
    assert list(tmp_path.iterdir()) == [mine]
