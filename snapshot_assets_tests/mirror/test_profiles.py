import pytest
from hypothesis import given
from hypothesis import strategies as st

from snapshot_assets.core import machine
from snapshot_assets.mirror import profiles
from snapshot_assets.mirror.profiles import MB, load_profile
from snapshot_assets_tests.support import cli, part, work, write_dataset

PERFORMANCE = """
profiles:
  tiny:
    description: For tests
    kind: stratified
    strata:
      - {max_file_mb: 0.001, workers: 2, per_worker_mb: 500}
      - {workers: 1, per_worker_mb: 900}
"""


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shape(profile):
    return [(stratum.max_file_mb, stratum.workers, stratum.per_worker_mb) for stratum in profile.strata]


def test_the_built_in_profiles_have_their_documented_numbers(monkeypatch):
    assert shape(load_profile("stratified-36")) == [
        (400, 4, 4800),
        (600, 3, 6400),
        (800, 2, 9600),
        (None, 1, 13000),
    ]
    assert shape(load_profile("stratified-36", workers=3)) == [(None, 3, 13000)]
    assert {memory for *_, memory in shape(load_profile("stratified-36", max_memory_mb=700))} == {700}
    for usable, each in {4 << 10: 8192, 40_000: 18_000, 256 << 10: 24_576}.items():
        monkeypatch.setattr(profiles, "usable_memory_mb", lambda usable=usable: usable)
        assert shape(load_profile("safe")) == [(None, 1, each)]
    assert load_profile("safe", workers=8).max_workers == 2


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "1073741824", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"},
        ),
        (
            "3:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "1073741824",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_auto_keeps_to_cgroup_limits(tmp_path, monkeypatch, groups, limits):
    for name, text in {"own": groups, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.usable_cores(), load_profile().max_workers, load_profile().budget_mb) == (1, 1, 768)


def test_auto_keeps_to_the_cpu_affinity(monkeypatch):
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: {5}, raising=False)
    assert load_profile().max_workers == 1


@given(st.lists(st.integers(0, 1000), max_size=20))
def test_admission_never_passes_a_stratum_or_the_budget(sizes):
    profile, running = profiles.resolve("", profiles.stratified_for(36)), []
    for size in sizes:
        if profile.admits(running, claim := profile.claim_for(size * MB)):
            running.append(claim)
    assert bool(running) == bool(sizes)
    assert sum(claim.memory_mb for claim in running) <= 19_200
    assert all(sum(claim.stratum == s.name for claim in running) <= s.workers for s in profile.strata)


def test_the_run_log_names_the_largest_stratum_first(tmp_path):
    write_dataset(
        tmp_path, {part(1): [work(1)], part(2): [work(2)], part(3): [work(n) for n in range(3, 300)]}
    )
    (tmp_path / "mine.yaml").write_text(PERFORMANCE)
    assert cli("--performance-config", "mine.yaml", "convert", "--profile", "tiny").stdout.splitlines()[
        :3
    ] == [
        "[convert] dataset=works profile=tiny strata=2 flat=false",
        "[convert] dataset=works stratum 1/2: files=1 workers=1 per_worker_mb=900",
        "[convert] dataset=works stratum 2/2: files=2 workers=2 per_worker_mb=500",
    ]
    assert "flat=true" in cli("convert", "--workers", 2).stdout


def test_created_profiles_are_listed_and_never_overwrite(tmp_path):
    file = tmp_path / "openalex-snapshot.performance.yaml"
    preview = cli("config", "--create-profiles", "--stdout").stdout
    assert not file.exists()
    cli("config", "--create-profiles")
    assert file.read_text() == preview
    assert f"stratified-{round(machine.usable_memory_mb() / 1024)}" in cli("config", "--list-profiles").stdout
    assert "--overwrite" in cli("config", "--create-profiles", exit_code=1).stderr
    file.write_text(PERFORMANCE.replace("tiny", "safe"))
    assert shape(load_profile("safe")) == [(0.001, 2, 500), (None, 1, 900)]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("profiles", "profile", "`profile`"),
        ("workers: 2", "worker: 2", "`worker`"),
        ("workers: 2", "workers: 0", "profiles.tiny.strata[0].workers"),
        ("500", "5", "strata[0].per_worker_mb"),
        ("kind: stratified", "kind: quick", "profiles.tiny.kind"),
        ("{workers: 1", "{max_file_mb: 9, workers: 1", "max_file_mb"),
        ("kind: stratified", "description: twice", "`description` is given twice"),
        ("  tiny:", "\ttiny:", "line 3"),
    ],
)
def test_a_mistake_in_the_performance_file_is_named(tmp_path, old, new, key):
    (tmp_path / "openalex-snapshot.performance.yaml").write_text(PERFORMANCE.replace(old, new))
    error = cli("config", "--list-profiles", exit_code=1).stderr
    assert "openalex-snapshot.performance.yaml" in error and key in error


def test_a_description_may_be_left_empty(tmp_path):
    (tmp_path / "openalex-snapshot.performance.yaml").write_text(PERFORMANCE.replace(" For tests", ""))
    assert "tiny" in cli("config", "--list-profiles").stdout
