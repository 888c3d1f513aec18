"""Against a real S3 server, which .ci/services starts."""

import os
from uuid import uuid4

import pytest

import wqscale as wq
from tests.clusters.support import TRAINED, results, write_catalog, write_pipeline
from tests.support.servers import wqscale
from wqscale.core.files import as_path
from wqscale.pipeline import locking

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("WQSCALE_TEST_S3" not in os.environ, reason="needs an S3 server: source .ci/services"),
]


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", os.environ["WQSCALE_TEST_S3"])
    bucket = as_path(f"s3://test-{uuid4().hex}")
    bucket.fs.mkdir(bucket.path)
    yield bucket
    bucket.fs.invalidate_cache()
    bucket.fs.rm(bucket.path, recursive=True)


def test_scenes_come_from_s3_and_everything_goes_there(bucket, study, clean_trained, tmp_path):
    bucket.fs.put(f"{study}/", (bucket / "archive").path, recursive=True)
    output = bucket / "out"
    keys = {"imagery": str(bucket / "archive/items.json"), "output": str(output)}
    pipeline = write_pipeline(tmp_path, study, TRAINED, **keys)
    result = wqscale("run", pipeline)
    assert result.returncode == 0, result.stderr
    assert results(output) == clean_trained
    assert (output / "report.html").exists()
    assert wq.open_series(str(output), "west").chl_a.count() > 1000
    assert "Made 0 maps; 24 were up to date" in wqscale("map", pipeline).stderr
    assert "chl_a: maps 24 done, 0 pending, 0 failed" in wqscale("status", pipeline).stdout


def test_presigned_links_are_fetched_and_no_signature_is_kept(bucket, study, clean, tmp_path):
    bucket.fs.put(f"{study}/", bucket.path, recursive=True)
    catalog = write_catalog(
        tmp_path / "signed.json", study, lambda path: bucket.fs.sign((bucket / path).path, 600)
    )
    result = wqscale("fetch", write_pipeline(tmp_path, study, imagery=catalog))
    assert result.returncode == 0, result.stderr
    assert not any(
        b"Signature" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*") if path.is_file()
    )


def test_wrong_keys_end_in_one_message(bucket, study, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    result = wqscale("map", write_pipeline(tmp_path, study, output=str(bucket / "out")))
    monkeypatch.undo()
    assert result.returncode == 1
    assert "Traceback" not in result.stderr and str(bucket / "out") in result.stderr.splitlines()[-1]


def test_the_lock_holds_while_its_run_lives_and_lapses_after(bucket, monkeypatch):
    monkeypatch.setattr(locking, "RENEW_SECONDS", 0.1)
    with locking.locked(bucket), pytest.raises(wq.WqscaleError, match="another run"), locking.locked(bucket):
        pass
    assert not bucket.fs.find(bucket.path)
    monkeypatch.setattr(locking, "LAPSE_SECONDS", 1)
    left = bucket / ".state/locks/run"
    left.write_bytes(b"of a killed run")
    with locking.locked(bucket):
        assert bucket.fs.cat_file(left.path) != b"of a killed run"
