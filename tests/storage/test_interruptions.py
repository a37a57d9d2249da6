"""Every command that writes, stopped at each of its file operations in turn.

A kill leaves what is on the disk at that moment, so the folder is copied before each operation of one run. Copies that
look alike are tried once.
"""

import errno
import os
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
import torch
from safetensors import SafetensorError
from tiny import reviews

from concept_models.cli import main
from concept_models.deploying import export
from concept_models.storage import writing
from concept_models.storage.folders import result_files

USERS = {"notes.txt": b"mine", "helper.py": b"mine too", "out.csv.parts/1": b"and this"}
OPERATIONS = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink", "os.truncate"}
_watchers = []


def _audit(event, arguments):
    writes = event in OPERATIONS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and _watchers:
        watch = _watchers.pop()  # or it would watch its own copying
        try:
            watch(event, [str(argument) for argument in arguments])
        finally:
            _watchers.append(watch)


sys.addaudithook(_audit)


@contextmanager
def watching(watch):
    _watchers.append(watch)
    try:
        yield
    finally:
        _watchers.clear()


def result(folder):
    names = result_files(folder) | {path.name for path in folder.glob("*.jsonl")}
    # The tracer names some of a graph's parts by how many it has made before.
    return {name: name == "model.onnx" or (folder / name).read_bytes() for name in names}


def leftovers(folder):
    expected = {".gitignore", *result(folder), *(name.split("/")[0] for name in USERS)}
    return {path.name for path in folder.iterdir()} - expected


def phase(folder):
    """What a rerun meets: the names in the folder and in its drafts, but not how far a run of like steps has come."""
    paths = [*folder.glob("*"), *folder.glob("_concept-models-*/*")]
    links = sum(path.is_symlink() for path in folder.iterdir())
    names = {re.sub(r"\d+-[0-9a-f]+", "", str(path.relative_to(folder))) for path in paths if not path.is_symlink()}
    return frozenset(name for name in names if name.startswith(("_", "checkpoint")) and "/" not in name), links > 0


@pytest.fixture(scope="module")
def traced():
    """Tracing a real model is slow and writes nothing, so any graph will do."""
    return torch.onnx.export(torch.nn.ReLU().eval(), (torch.ones(2),), verbose=False)


@pytest.fixture(params=["train", "enhance", "edit", "export", "scaffold", "explain"])
def command(request, trained, encoder, tmp_path, monkeypatch):
    """Its arguments for a folder, which holds an older result and some files of the user's."""
    reviews(120 if request.param == "scaffold" else 30).select_columns(["text", "label"]).to_csv(
        data := tmp_path / "data.csv"
    )
    judge = ["--judge", f"local:{encoder}", "--enhancement-steps", 1]
    students = ["--num-students", 1, "--num-train-epochs", 1, "--cache-dir", tmp_path / "teachers"]
    arguments = {
        "train": [data, "--model", encoder, "--max-steps", 2, "--num-concepts", 4, *judge],
        "enhance": [trained, data, *judge],
        "edit": [trained, "--disable", 0],
        "export": [trained],
        "scaffold": [trained, data, *students],
        "explain": [trained, "--input", data],
    }[request.param]
    if request.param == "export":
        program = request.getfixturevalue("traced")
        monkeypatch.setattr(export, "_trace", lambda *_: program)
    folder = shutil.copytree(Path(__file__).parents[1] / "formats" / "model-1", tmp_path / "out")
    (folder / "expected.json").rename(folder / "out.jsonl")
    for name, content in USERS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    output = folder / "out.jsonl" if request.param == "explain" else folder
    return [request.param, *arguments, "--output", output, "--overwrite"], folder


def restore(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder, symlinks=True)


def test_a_kill_at_any_operation_leaves_one_whole_result_and_a_rerun_finishes(cli, command, tmp_path):
    arguments, folder = command
    old, seen, copies = result(folder), [], {}

    def look(event, given):
        seen.append(result(folder))
        assert all((folder / name).read_bytes() == content for name, content in USERS.items())
        if (key := (phase(folder), seen[-1] == old)) not in copies:
            copies[key] = shutil.copytree(folder, tmp_path / f"killed-{len(copies)}", symlinks=True)

    with watching(look):
        cli(*arguments)
    new = result(folder)
    assert new != old and len(seen) > 8 and all(state in (old, new) for state in seen)
    for copy in copies.values():
        restore(copy, folder)
        cli(*arguments)
        assert result(folder) == new and not leftovers(folder), copy
        assert not any(path.is_symlink() for path in folder.iterdir())


def test_a_disk_that_fills_at_any_stage_leaves_one_whole_result(cli, command, tmp_path):
    arguments, folder = command
    old, tried, failures = result(folder), set(), []
    start = shutil.copytree(folder, tmp_path / "start")

    def fill(event, given):
        needs_room = event in ("open", "os.mkdir", "os.symlink") and any(str(folder) in each for each in given)
        if (
            needs_room
            and not os.path.isdir(given[0])
            and (is_full or (stage := (phase(folder), event == "os.symlink")) not in tried)
        ):
            if not is_full:
                tried.add(stage)
                is_full.append(True)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    while True:
        is_full = []
        restore(start, folder)
        with watching(fill):
            status = main(list(map(str, arguments)))
        if not is_full:
            break
        assert all((folder / name).read_bytes() == content for name, content in USERS.items())
        failures.append((status, result(folder)))
        last = shutil.copytree(folder, tmp_path / f"full-{len(failures)}", symlinks=True)
    new = result(folder)
    assert failures and all(failure in ((1, old), (1, new), (0, new)) for failure in failures)
    restore(last, folder)
    cli(*arguments)
    assert result(folder) == new and not leftovers(folder)


def test_a_full_disk_in_a_library_gets_a_plain_message(cli, trained, tmp_path, monkeypatch):
    def full(*_, **__):
        raise SafetensorError("Error while serializing: I/O error: No space left on device (os error 28)")

    monkeypatch.setattr("transformers.modeling_utils.safe_save_file", full)
    assert "disk is full" in cli("edit", trained, "--disable", 0, "--output", tmp_path, status=1)
    assert not list(tmp_path.iterdir())


def test_a_file_system_without_links_still_gets_the_result(model, tmp_path, monkeypatch):
    model.save_pretrained(tmp_path / "plain")

    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    for _ in range(2):
        model.save_pretrained(tmp_path / "out")
    assert result(tmp_path / "out") == result(tmp_path / "plain") and not leftovers(tmp_path / "out")


@pytest.fixture
def as_on_windows(monkeypatch, tmp_path):
    """A folder with an older model, where no link may be switched."""
    monkeypatch.setattr(writing, "_CAN_SWITCH_LINKS", False)
    return shutil.copytree(Path(__file__).parents[1] / "formats" / "model-1", tmp_path / "out")


def test_without_links_a_kill_never_loses_the_only_copy_nor_leaves_a_mix_that_loads(
    cli, model, as_on_windows, tmp_path
):
    folder, old, copies = as_on_windows, result(as_on_windows), []

    def look(event, given):
        assert event not in ("os.symlink", "os.link")
        if event == "os.rename":
            copies.append(shutil.copytree(folder, tmp_path / f"killed-{len(copies)}"))

    with watching(look):
        model.save_pretrained(folder)
    new, halfway = result(folder), [copy for copy in copies if not (copy / "config.json").exists()]
    assert new != old and len(halfway) > 8
    assert all(result(copy) in (old, new) for copy in copies if copy not in halfway)
    assert cli("explain", halfway[-1], "loud room")
    for copy in copies:
        writing.clear_drafts(copy)
        assert result(copy) == old and leftovers(copy) == {"expected.json"}


def test_under_windows_rules_a_kill_of_any_command_loses_nothing_and_a_rerun_finishes(
    cli, command, tmp_path, monkeypatch
):
    """No link is made, and no file that is open is moved, replaced or removed."""
    (arguments, folder), copies = command, {}
    monkeypatch.setattr(writing, "_CAN_SWITCH_LINKS", False)

    def look(event, given):
        assert event not in ("os.symlink", "os.link")
        if event in ("os.rename", "os.remove") and str(folder) in given[0]:
            touched = [Path(name) for name in given[: 2 if event == "os.rename" else 1]]
            held = [file.path for file in psutil.Process().open_files()]
            assert not [path for path in held if any(map(Path(path).is_relative_to, touched))]
            state = phase(folder), (folder / "config.json").exists()
            if state not in copies:
                copies[state] = shutil.copytree(folder, tmp_path / f"killed-{len(copies)}")

    old = result(folder)
    with watching(look):
        cli(*arguments)
    new = result(folder)
    for copy in copies.values():
        writing.clear_drafts(copy)
        assert result(copy) in (old, new) and all((copy / name).read_bytes() == USERS[name] for name in USERS)
    restore(copy, folder)
    cli(*arguments)
    assert result(folder) == new != old and not leftovers(folder)


def test_a_file_that_another_program_holds_open_leaves_the_old_model(model, as_on_windows):
    old = result(as_on_windows)

    def refuse(event, given):
        if event in ("os.rename", "os.remove") and str(as_on_windows / "model.safetensors") in given:
            raise PermissionError(errno.EACCES, "The file is being used by another process")

    with watching(refuse), pytest.raises(PermissionError):
        model.save_pretrained(as_on_windows)
    assert result(as_on_windows) == old and leftovers(as_on_windows) == {"expected.json"}


def test_a_link_that_cannot_be_followed_still_gets_its_file_back(tmp_path):
    draft = tmp_path / f"_concept-models-{os.getpid()}-{'0' * 32}"
    (draft / "old").mkdir(parents=True)
    (draft / "old" / "config.json").write_text("the only copy")
    (draft / "current").symlink_to("old")
    (tmp_path / "config.json").symlink_to(f"{draft.name}/not/followed")
    writing.clear_drafts(tmp_path)
    assert (tmp_path / "config.json").read_text() == "the only copy"


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600)])
def test_every_saved_file_has_the_umasks_mode(model, tmp_path, umask, mode):
    earlier = os.umask(umask)
    try:
        model.save_pretrained(tmp_path / "out")
    finally:
        os.umask(earlier)
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "out").iterdir()} == {mode}


def test_the_draft_of_a_living_process_is_left_alone(tmp_path):
    with writing.draft_in(tmp_path) as draft:
        writing.clear_drafts(tmp_path)
        assert draft.exists()
