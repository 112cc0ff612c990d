import errno
import json

import pytest

from geosurf.errors import InputError, StoreError
from geosurf.storage import new_file, new_folder, open_store, write_manifest


def write(path, text, **options):
    with new_folder(path, **options) as staging:
        (staging / "result").write_text(text)


def test_a_result_is_replaced_only_when_asked(tmp_path):
    write(tmp_path / "out", "first")
    with pytest.raises(StoreError, match="already exists"):
        write(tmp_path / "out", "second")
    assert (tmp_path / "out/result").read_text() == "first"
    write(tmp_path / "out", "second", overwrite=True)
    assert (tmp_path / "out/result").read_text() == "second"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_overwrite_never_removes_the_users_own_folder(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(StoreError, match="did not write"):
        write(tmp_path, "result", overwrite=True)
    assert (tmp_path / "thesis.tex").exists()


@pytest.mark.parametrize("added", ["notes.txt", "explanations/maps.gii"])
def test_overwrite_never_removes_what_was_put_into_a_result(tmp_path, added):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / added).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / added).write_text("mine")
    with pytest.raises(StoreError, match=added.split("/")[0]):
        write(tmp_path / "out", "second", overwrite=True)
    assert (tmp_path / "out" / added).read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path):
    write(tmp_path / "out", "first")
    with pytest.raises(StoreError, match="No space left"), new_folder(tmp_path / "out", overwrite=True) as staging:
        (staging / "result").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (tmp_path / "out/result").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_failed_file_leaves_nothing(tmp_path):
    with pytest.raises(InputError), new_file(tmp_path / "table.csv") as staging:
        assert staging.suffix == ".csv"
        staging.write_text("half")
        raise InputError("bad input")
    assert not list(tmp_path.iterdir())


def test_two_runs_at_one_folder(tmp_path):
    with new_folder(tmp_path / "out") as staging:
        (staging / "result").write_text("first")
        with pytest.raises(StoreError, match="Another run"):
            write(tmp_path / "out", "second")
    assert (tmp_path / "out/result").read_text() == "first"


@pytest.mark.parametrize(("job", "found"), [("same", True), ("other", False)])
def test_only_the_same_job_resumes(tmp_path, job, found):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "out", resume="same") as staging:
        (staging / "part").touch()
        raise KeyboardInterrupt
    assert not (tmp_path / "out").exists()
    with new_folder(tmp_path / "out", resume=job) as staging:
        assert (staging / "part").exists() == found


def test_a_full_disk_under_a_checkpoint_keeps_the_finished_work(tmp_path):
    with pytest.raises(StoreError, match="No space"), new_folder(tmp_path / "out", resume="job") as staging:
        (staging / "part").touch()
        with new_folder(staging / "checkpoint"):
            raise OSError(28, "No space left on device")
    with new_folder(tmp_path / "out", resume="job") as staging:
        assert (staging / "part").exists()


def test_a_kill_between_the_two_renames_loses_nothing(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out").rename(tmp_path / ".replaced.out")
    with pytest.raises(StoreError, match="already exists"):
        write(tmp_path / "out", "second")
    assert (tmp_path / "out/result").read_text() == "first"


@pytest.mark.parametrize(
    ("manifest", "message"),
    [(None, "has no model.json"), ("{", "damaged"), ("{}", "damaged"), (json.dumps({"format_version": 2}), "Upgrade")],
)
def test_a_store_that_cannot_be_read_says_why(tmp_path, manifest, message):
    write_manifest(tmp_path, "cohort", 1, {})
    if manifest:
        (tmp_path / "model.json").write_text(manifest)
    with pytest.raises(StoreError, match=message), open_store(tmp_path, "model", 1):
        pass
