"""Writing a file, or a set of files in a folder, so that what loads is the old result or the new one and never a mix.

Work in progress lies in a draft folder beside its target. Its writer holds a lock on it. A process that is killed
leaves its draft unlocked, and the next one that writes there clears it.
"""

import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

NO_ROOM = "The disk is full, or a quota or file-size limit is reached"
_DRAFT = re.compile(r"_concept-models-\d+-[0-9a-f]{32}(\.lock)?")
_PLAN_NAME = "moving.json"  # in a draft, while its files are being moved one by one


def is_draft(path: Path) -> bool:
    """Whether it is a draft, or a draft's lock."""
    return _DRAFT.fullmatch(path.name) is not None


def is_full_disk(error: BaseException) -> bool:
    """Or a quota, or a limit on a file's size. safetensors, tokenizers and torch each have an error of their own."""
    of_the_system = ("No space left on device", "os error 28", "quota exceeded", "File too large")
    of_torch = ("PytorchStreamWriter failed", "unexpected pos")
    return any(sign in str(error) for sign in (*of_the_system, *of_torch))


def clear_drafts(folder: Path) -> None:
    """Finish or undo what killed processes left in `folder`."""
    for draft in {path.with_suffix("") for path in folder.glob("_concept-models-*") if is_draft(path)}:
        lock = draft.with_suffix(".lock")
        try:
            held = FileLock(lock).acquire(blocking=False)
        except OSError:  # its writer is alive, or the folder is read-only
            continue
        with held:
            _settle(draft)
            # While it is held, so that a writer which has made the file but not yet locked it makes another.
            with suppress(OSError):  # Windows refuses, and there filelock removes it
                lock.unlink()


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, which is gone afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    clear_drafts(folder)
    draft = folder / f"_concept-models-{os.getpid()}-{uuid.uuid4().hex}"
    lock = draft.with_suffix(".lock")
    try:
        with FileLock(lock):
            try:
                draft.mkdir()
                yield draft
            finally:
                with suppress(OSError):  # the next writer tries again
                    _settle(draft)
    except Exception as error:
        if is_full_disk(error):
            raise OSError(errno.ENOSPC, f"{NO_ROOM}, so nothing in {folder} was replaced") from error
        raise
    finally:
        with suppress(OSError):
            lock.unlink()


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """A path to write to, which becomes `target` when the block ends without an error."""
    with draft_in(target.parent) as draft:
        yield (written := draft / f"new{target.suffix}")
        _finish(written)
        written.replace(target)


def discard(folder: Path) -> None:
    """Remove a folder so that no half of it is ever seen."""
    with draft_in(folder.parent) as draft, suppress(FileNotFoundError):
        folder.rename(draft / "discarded")


def switch(draft: Path, stale: Collection[str]) -> None:
    """Put the files of `draft/new` in the draft's folder, and take the `stale` ones out.

    A file system renames only one thing at a time, so the old files move into the draft and the new ones out of it.
    Until the plan is gone, `_settle` undoes that. Without its config.json a folder does not load, so that goes first
    and comes last: a mix never loads.
    """
    folder, kept, new = draft.parent, draft / "kept", draft / "new"
    for file in new.iterdir():
        _finish(file)
    names = {*stale, *(file.name for file in new.iterdir())}
    ordered = sorted(names, key=lambda name: (name != "config.json", name))
    kept.mkdir()
    (unfinished := draft / "plan").write_text(json.dumps({name: (folder / name).exists() for name in ordered}))
    _finish(unfinished)
    unfinished.replace(draft / _PLAN_NAME)
    for name in ordered:
        if (folder / name).exists():
            (folder / name).replace(kept / name)
    for name in reversed(ordered):
        if (new / name).exists():
            (new / name).replace(folder / name)
    (draft / _PLAN_NAME).unlink()


def _undo_moves(draft: Path) -> None:
    folder, kept = draft.parent, draft / "kept"
    existed = json.loads((draft / _PLAN_NAME).read_bytes())
    for name in existed:
        if (kept / name).exists() or not existed[name]:
            (folder / name).unlink(missing_ok=True)
    for name in reversed(existed):
        if (kept / name).exists():
            (kept / name).replace(folder / name)
    (draft / _PLAN_NAME).unlink()


def _settle(draft: Path) -> None:
    """Leave whole files in the draft's folder, and only then remove the draft, which may hold their only copy."""
    if (draft / _PLAN_NAME).exists():
        _undo_moves(draft)
    # In a stored folder, a model's files may be links that lead through here.
    if not (draft / "current").is_symlink():
        shutil.rmtree(draft, ignore_errors=True)


def _finish(file: Path) -> None:
    """Give a file the mode of any new file, where safetensors lets only its owner read it, and flush it.

    A full disk may show itself only now, and a power cut must not leave a name with nothing behind it.
    """
    with suppress(PermissionError):  # some shared drives have no modes
        file.chmod(file.parent.stat().st_mode & 0o666)  # the folder is new too, and so shows the umask
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
