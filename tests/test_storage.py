import errno
import json
import shutil

import pytest

import geosurf as gs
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


@pytest.mark.parametrize("added", ["notes.txt", ".env", "explanations/maps.gii"])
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


def store(path, kind, **options):
    """A result with a file, and a result of its own inside."""
    with new_folder(path, **options) as staging:
        write_manifest(staging, kind, 1, {})
        (staging / "values.npy").write_text(kind)
        write(staging / "inner", kind)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("part", ["out/values.npy", "out/inner", "out/inner/result", "link", "out/inner/../values.npy"])
def test_a_part_of_a_result_is_never_replaced(tmp_path, part):
    store(tmp_path / "out", "run")
    (tmp_path / "link").symlink_to(tmp_path / "out/values.npy")
    before, writer = contents(tmp_path), new_folder if (tmp_path / part).is_dir() else new_file
    with pytest.raises(StoreError, match="part of the stored result"), writer(tmp_path / part, overwrite=True):
        pass
    assert contents(tmp_path) == before


def test_what_was_put_into_a_result_or_is_merely_held_by_a_folder_can_be_replaced(tmp_path):
    with new_folder(tmp_path / "demo") as staging:
        store(staging / "run", "run")
    store(tmp_path / "demo/run", "run", overwrite=True)
    for text in ("first", "second"):
        write(tmp_path / "demo/run/mine", text, overwrite=True)
    assert (tmp_path / "demo/run/mine/result").read_text() == "second"


def test_a_folder_that_grows_in_place_is_never_replaced(tmp_path):
    (tmp_path / ".geosurf").touch()
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(StoreError, match="benchmark's folder"):
        write(tmp_path, "other", overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_file_browsers_litter_does_not_block_a_replacement(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out/.DS_Store").touch()
    write(tmp_path / "out", "second", overwrite=True)
    assert (tmp_path / "out/result").read_text() == "second"


def test_a_file_added_while_the_job_ran_is_kept(tmp_path):
    write(tmp_path / "out", "first")
    with pytest.raises(StoreError, match=r"late\.txt"), new_folder(tmp_path / "out", overwrite=True):
        (tmp_path / "out/late.txt").write_text("mine")
    assert (tmp_path / "out/late.txt").exists()


def test_a_result_that_was_read_is_replaced_only_by_its_own_kind(tmp_path):
    store(tmp_path / "out", "cohort")
    with open_store(tmp_path / "out", "cohort", 1):
        pass
    with pytest.raises(StoreError, match="replace the input"):
        store(tmp_path / "out", "run", overwrite=True)
    store(tmp_path / "out", "cohort", overwrite=True)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    simulated = gs.simulate({"CN": 12, "AD": 12}, order=2)
    simulated.write(folder / "study")
    simulated.cohort.save(folder / "cohort")
    gs.SurfaceClassifier().fit(simulated.cohort, "diagnosis").save(folder / "run")
    shutil.copytree(folder / "cohort", folder / "copied", ignore=shutil.ignore_patterns(".*"))
    shutil.copy(folder / "study/participants.csv", folder)
    (folder / "mine.py").write_text("# my own heads\n")
    return folder


@pytest.mark.parametrize(
    "words",
    [
        "predict run cohort --out cohort/maps.npy",
        "predict run copied --out copied/maps.npy",
        "predict run/model cohort --out run/run.json",
        "--import mine.py predict run cohort --out mine.py",
        "explain run cohort --out run/model",
        "explain run/model cohort --out run",
        "simulate --order 2 --cn 2 --mci 0 --ad 2 --ftd 0 --out run/model",
        "prepare study/participants.csv --subjects-dir study/subjects --out study",
        "prepare participants.csv --map thickness=study/subjects/{id}/surf/{hemi}.thickness.mgh --out study",
    ],
)
def test_no_command_replaces_an_input_or_a_part_of_a_result(study, cli, monkeypatch, words):
    monkeypatch.chdir(study)
    before, ended = contents(study), cli(*words.split(), "--overwrite")
    assert ended.code == 1 and ("the input" in ended.err or "stored result" in ended.err), ended.err
    assert contents(study) == before
