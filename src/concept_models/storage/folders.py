"""A folder that holds a model, an export or an explainer, perhaps beside files of the user's own.

What is ours is told from the files themselves, so it also holds for a copy or a download.
"""

import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers.dynamic_module_utils import get_relative_imports
from transformers.utils import cached_file

from ..errors import InputError
from ..models import model_card
from ..models.codebook_file import CODEBOOK_NAME, is_own_codebook
from .fingerprints import fingerprint
from .training_rows import SUMMARY_KEY, TRAINING_ROWS_NAME
from .writing import draft_in, switch, whole_file

logger = logging.getLogger(__name__)

CONFIG_NAME = "config.json"
CARD_NAME = "README.md"
REPORT_NAME = "report.html"
EXEMPLARS_NAME = "exemplars.json"
EXPLAINER_NAME = "explainer.json"
GRAPH_NAME = "model.onnx"
GRAPH_WEIGHTS_NAME = "model.onnx.data"  # of a graph that is too large for one file
GITIGNORE_NAME = ".gitignore"
READINGS_NAME = "readings.csv"
PROMPT_NAME = "codebook-prompt.txt"
RUN_NAME = "training_data.json"  # in a checkpoint
LESSON_NAME = "_lesson.safetensors"  # in a checkpoint. It quotes the data, so it is never uploaded.
PRIVATE_NAMES = (EXEMPLARS_NAME, REPORT_NAME, READINGS_NAME, PROMPT_NAME)  # these quote the user's texts
MODEL_CODE = [file for file in Path(model_card.__file__).parent.glob("*.py") if file.name != "__init__.py"]

_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_PROCESSOR = {
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("chat_template.jinja", "preprocessor_config.json"),
}
_VOCABULARY = re.compile(r"vocab\.(txt|json)|merges\.txt|.*\.model")
_OPENINGS = {
    REPORT_NAME: b"require-trusted-types-for",
    EXEMPLARS_NAME: b'"exemplars"',
    EXPLAINER_NAME: b'"text_pairs"',
}
_EDITABLE = {CARD_NAME: model_card.is_own_card, CODEBOOK_NAME: is_own_codebook}  # ours only while unedited
_PRIVATE_RULES = [f"/{name}" for name in (*PRIVATE_NAMES, "_*", "checkpoint-*")]
_WHAT_IS_DESCRIBED = ("concept_names", "disabled_concepts", "merged_concepts", "id2label")


def find_file(name: str | os.PathLike, file: str, **hub: Any) -> str | None:
    """A file of a model's folder or Hub repository, if it has one. Offline, only a cached one is found."""
    quietly = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    return cached_file(name, file, **quietly, **hub)


def read_config(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has a model's configuration."""
    try:
        config = json.loads((folder / CONFIG_NAME).read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) and "model_type" in config else {}


def result_files(folder: Path) -> set[str]:
    """The files that make up the model, export or explainer in `folder`. Any others are the user's."""
    present = {path.name for path in folder.glob("*") if path.is_file()}
    config, weights = read_config(folder), set(filter(_WEIGHTS.fullmatch, present))
    own = weights | ({CONFIG_NAME, TRAINING_ROWS_NAME, *_PROCESSOR} if config else set())
    if "concept_format_version" in config and not weights:  # a graph beside the weights was put there by the user
        own |= {GRAPH_NAME, GRAPH_WEIGHTS_NAME}
    code = ["modeling_concept.py"] if "concept_format_version" in config and config.get("auto_map") else []
    while code:
        if (name := code.pop()) in present - own:
            own.add(name)
            code += [f"{module}.py" for module in get_relative_imports(folder / name)]
    for name in present & _OPENINGS.keys():
        with (folder / name).open("rb") as file:
            own |= {name} if _OPENINGS[name] in file.read(1000) else set()
    for name in present & _EDITABLE.keys():
        own |= {name} if _EDITABLE[name]((folder / name).read_text("utf-8", "replace")) else set()
    if config.get("concept_format_version", 0) >= 4:
        own |= {READINGS_NAME, PROMPT_NAME}
    return own & present


def refuse_users_files(folder: Path, new: Iterable[Path | str]) -> None:
    """`new` are the files, or only their names, that are about to be written in `folder`."""
    own = result_files(folder) | ({RUN_NAME, LESSON_NAME} if read_config(folder) else set())
    for file in new:
        old = folder / Path(file).name
        # A tokenizer is often saved first, by the user's own call.
        if old.name in own | _PROCESSOR or _VOCABULARY.fullmatch(old.name) or not old.exists():
            continue
        if not (isinstance(file, Path) and old.is_file() and fingerprint(file) == fingerprint(old)):
            raise InputError(f"{old} is not a file that concept-models wrote. Move it, or choose another folder.")


def keep_private(folder: Path) -> None:
    """Have git and `hf upload` leave out whatever quotes the user's texts. Both go by the folder's .gitignore.

    The user's own rules stay. Ours are added once, so that a later line with a "!" can overrule them.
    """
    gitignore = folder / GITIGNORE_NAME
    present = gitignore.read_bytes() if gitignore.exists() else b""
    missing = [rule for rule in _PRIVATE_RULES if rule.encode() not in present.splitlines()]
    if not missing:
        return
    added = "\n".join(["# These quote the model's texts, or could give them away.", *missing, ""]).encode()
    with whole_file(gitignore) as draft:
        draft.write_bytes(present + b"\n" + added if present else added)


def model_in(folder: Path) -> str:
    """A fingerprint of the model that a folder holds, which is also one if it holds none."""
    config = read_config(folder)
    weights = sorted(path for path in folder.glob("*") if _WEIGHTS.fullmatch(path.name) and path.exists())
    return fingerprint(*weights, [config.get(name) or None for name in _WHAT_IS_DESCRIBED])


@contextmanager
def whole_folder(target: Path) -> Iterator[Path]:
    """A folder to write files to. When the block ends without an error, they replace the result that `target` held.

    The user's own files stay, their README included.
    """
    with draft_in(target) as draft:
        (new := draft / "new").mkdir()
        yield new
        own = result_files(target)
        for name in _EDITABLE.keys() - own:
            if (target / name).exists() and (new / name).exists():
                logger.info(f"{target / name} is your own, so it stays in place of the model's.")
                (new / name).unlink()
        refuse_users_files(target, (file for file in new.iterdir() if not file.name.startswith("_")))
        written = {file.name for file in new.iterdir()}
        if "tokenizer.json" not in written:
            own -= _PROCESSOR
        if GRAPH_NAME not in written and not any(map(_WEIGHTS.fullmatch, written)):  # only a variant of the weights
            own = set()
        if (companions := own & {REPORT_NAME, EXEMPLARS_NAME} - written) and model_in(new) == model_in(target):
            own -= companions
        if TRAINING_ROWS_NAME not in written and _training_rows_of(new) == _training_rows_of(target):
            own.discard(TRAINING_ROWS_NAME)
        if EXEMPLARS_NAME not in written:  # only a new training outdates what people and judges have sorted
            own -= {READINGS_NAME, PROMPT_NAME} - written
        keep_private(target)
        switch(draft, own)


def _training_rows_of(folder: Path) -> str | None:
    return (read_config(folder).get("training_summary") or {}).get(SUMMARY_KEY)
