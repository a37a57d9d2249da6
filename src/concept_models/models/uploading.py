"""Uploading a saved model to a Hub repository that may have a life of its own."""

import json
import logging
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, ModelCard
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from .model_card import is_own_card

logger = logging.getLogger(__name__)


def create_repository(repo_id: str, private: bool | None, token: bool | str | None) -> str:
    """Returns its full id. One that exists stays as it is.

    A new one is private unless `private` is false, since the concepts' names come from the user's texts.
    """
    return HfApi(token=token).create_repo(repo_id, private=private is not False, exist_ok=True).repo_id


def upload_files(
    files: Iterable[Path], repo_id: str, token: bool | str | None = None, revision: str | None = None,
    commit_message: str | None = None, despite_gitignore: Collection[str] = (), **commit_options: Any,
) -> Any:  # fmt: skip
    """Commit these files, to a new branch if need be. A README that people wrote stays, and so does a licence.

    The Hub silently drops what the repository's .gitignore lists, except for the names in `despite_gitignore`.
    """
    api = HfApi(token=token)
    if revision is not None and not revision.startswith("refs/pr/") and not api.revision_exists(repo_id, revision):
        api.create_branch(repo_id, branch=revision, exist_ok=True)
    contents: dict[str, Path | bytes] = {file.name: file for file in files}
    if isinstance(config := contents.get("config.json"), Path):
        _list_ignored_patterns(config, repo_id)
    if isinstance(ours := contents.get("README.md"), Path):
        try:
            theirs = Path(api.hf_hub_download(repo_id, "README.md", revision=revision)).read_text("utf-8", "replace")
            contents["README.md"] = _merge_cards(theirs, ours.read_text("utf-8")).encode()
        except LocalEntryNotFoundError:  # the Hub did not answer, which says nothing of whether there is a card
            raise
        except EntryNotFoundError:
            pass
    operations = [CommitOperationAdd(name, content) for name, content in contents.items()]
    if forced := [operation for operation in operations if operation.path_in_repo in despite_gitignore]:
        api.preupload_lfs_files(repo_id, forced, revision=revision, gitignore_content="# No rules.")
    message = commit_message or "Upload model"
    return api.create_commit(repo_id, operations, commit_message=message, revision=revision, **commit_options)


def _list_ignored_patterns(config: Path, repo_id: str) -> None:
    """A pattern often spells out the very name or signature that it hides from the model."""
    if patterns := json.loads(config.read_bytes()).get("ignored_patterns"):
        listed = "".join(f"\n  {pattern}" for pattern in patterns)
        logger.warning(f"Whoever can read {repo_id} can read your patterns to ignore, which go with the model:{listed}")


def _merge_cards(theirs: str, ours: str) -> str:
    old, new = ModelCard(theirs, ignore_metadata_errors=True), ModelCard(ours)
    if old.text.strip() and not is_own_card(theirs):
        return theirs
    tags = sorted({*old.data.get("tags", []), *new.data.get("tags", [])})
    for name, value in (old.data.to_dict() | new.data.to_dict() | {"tags": tags}).items():
        new.data[name] = value
    return new.content
