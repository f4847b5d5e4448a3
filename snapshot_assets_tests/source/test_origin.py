import pytest

from snapshot_assets.source.origin import Origin


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("s3://openalex/", Origin("s3://openalex")),
        ("S3://copies/full/2026-06-26/", Origin("s3://copies/full/2026-06-26")),
        ("https://openalex.s3.amazonaws.com/", Origin("s3://openalex")),
        ("https://a.b.s3.eu-west-1.amazonaws.com/x", Origin("s3://a.b/x")),
        ("http://me:secret@host:9000/copy/a%20b?token=secret", Origin("s3://copy/a b", "http://host:9000")),
    ],
)
def test_each_way_to_name_a_bucket(source, expected, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.delenv(name, raising=False)
    assert Origin.of(source) == expected


def test_the_flag_wins_over_the_environment(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://me:secret@from-env/")
    assert Origin.of("s3://copy").endpoint == "http://from-env"
    assert Origin.of("s3://copy", "http://from-flag").endpoint == "http://from-flag"
