import click
import pytest

from snapshot_assets.cli.defaults import read_defaults
from snapshot_assets.cli.main import COMMANDS, main
from snapshot_assets_tests.support import cli, part, work, write_dataset


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(tmp_path / "mirror", {part(): [work(1)]})
    return tmp_path / "openalex-snapshot.yaml"


def test_the_file_sets_defaults_and_flags_win(settings):
    settings.write_text(
        "convert:\n  dataset: all\n  profile: safe\n  max-memory-mb: 777\n"
        "defaults:\n  root_dir: mirror\n  profile: stratified-36\n"
        "extract:\n  ids_file: not-there-yet.txt\n"
    )
    assert "workers=1 per_worker_mb=777" in cli("convert").stdout
    assert "profile=auto" in cli("convert", "--profile", "auto").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_key(settings, name):
    context = click.Context(main)
    (settings.parent / "1").touch()
    command = main.get_command(context, name)
    for option in command.params:
        if isinstance(option, click.Option):
            lowest = getattr(option.type, "min", None) or 1
            value = "true" if option.is_flag else getattr(option.type, "choices", [lowest])[0]
            value = "." if not getattr(option.type, "file_okay", True) else value
            settings.write_text(f"{name}:\n  {max(option.opts, key=len)[2:].replace('-', '_')}: {value}\n")
            assert list(read_defaults(settings, context, {name: command})[name]) == [option.name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("convert:\n  worker: 2", "`convert.worker` is not a flag of convert. Did you mean `workers`?"),
        ("convert:\n  workers: 0", "`convert.workers`"),
        ("convert:\n  workers: 1.5", "`convert.workers`"),
        ("convert:\n  workers: [1, 2]", "`convert.workers`"),
        ("convert:\n  split_size: big", "`convert.split_size`"),
        ("convert:\n  auto_repair: perhaps", "`convert.auto_repair`"),
        ("convert:\n  profile: fast", "`convert.profile`"),
        ("verify_convert:\n  deep: 7", "`verify_convert.deep`"),
        ("root_dir: mirror", "`root_dir` is not a section"),
        ("convert: [", "not valid YAML"),
        ("convert:\n  workers:\u00a02", "line 2 has a no-break space"),
        ("convert:\n\u00a0\u00a0workers: 2", "line 2 has a no-break space"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(settings, text, message):
    settings.write_text(text, encoding="utf-8")
    error = cli("convert", "--root-dir", "mirror", exit_code=1).stderr
    assert settings.name in error and message in error


def test_a_section_for_a_command_that_we_lack_only_warns(settings):
    settings.write_text("check:\n  precise: true\nconvert:\n")
    assert "there is no command `check`" in cli("convert", "--root-dir", "mirror").stderr


def test_a_tilde_is_the_home_folder_in_every_path(settings, monkeypatch):
    monkeypatch.setenv("HOME", str(settings.parent))
    (settings.parent / "own.yaml").write_text("profiles:\n  own: {kind: safe}\n")
    settings.write_text(
        "convert:\n  root_dir: ~/mirror\n  performance_config: ~/own.yaml\n  profile: own\n"
        f"  input_file: ~/mirror/snapshot/data/jsonl/works/{part()}\n"
    )
    assert "profile=own" in cli("convert").stdout


def test_a_key_in_two_spellings_is_refused(settings):
    settings.write_text("convert:\n  root-dir: elsewhere\n  root_dir: mirror\n")
    assert "`convert.root_dir` is given twice" in cli("convert", exit_code=1).stderr


def test_values_are_read_as_typed(settings):
    settings.write_text("snowball:\n  language: [no, en]\n  output: 2026.10\n  rounds: 010\n  resume: yes\n")
    context = click.Context(main)
    read = read_defaults(settings, context, {"snowball": main.get_command(context, "snowball")})["snowball"]
    assert list(read.values()) == [["no", "en"], "2026.10", "010", True]


def test_a_section_can_extend_another(settings):
    settings.write_text(
        "all: &own\n  root_dir: mirror\n  profile: auto\nconvert:\n  <<: *own\n  profile: safe\n"
    )
    assert "profile=safe" in cli("convert").stdout
