"""What must be the same for an unfinished training run to go on."""

import json
from collections.abc import Mapping
from typing import Any

from ..data.codebook import read_codebook, read_examples
from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..storage.fingerprints import fingerprint
from ..training.arguments import ConceptTrainingArguments

# These do not change the result, so a run may resume with other values for them.
NOT_IDENTITY = (
    "output", "overwrite", "judge", "base_url", "task_description", "highlight_model", "max_requests",
    "max_total_tokens", "max_concurrency", "timeout", "hub_", "push_to_hub", "resume_", "logging_",
    "disable_tqdm", "json",
)  # fmt: skip
# These count by what they hold, and not by their names.
SOURCES = ("data", "model", "classifier", "codebook", "examples")
BATCH_ROWS = 1000


def rows_fingerprint(train: EncodedDataset, topic_column: str | None) -> str:
    starts = range(0, len(train), BATCH_ROWS)
    batches = ({name: cells[at : at + BATCH_ROWS] for name, cells in train.columns.items()} for at in starts)
    categories = [train.table.columns[require_column(train.table, topic_column)]] if topic_column else []
    return fingerprint(*(json.dumps(batch).encode() for batch in batches), *categories)


def given_topics(args: ConceptTrainingArguments) -> list[Any]:
    """Read now, so that a mistake in them shows before any long work, and an edit to them makes another run."""
    codebook = [] if args.codebook is None else read_codebook(args.codebook)
    examples = [] if args.examples is None else read_examples(args.examples, [entry.name for entry in codebook])
    return [*codebook, *examples]


def chosen_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not at their defaults, so that a command and the same call in Python are one run."""

    def is_chosen(name: str, value: Any) -> bool:
        if name in SOURCES or name.startswith(NOT_IDENTITY):
            return False
        # The parser gives `False` for a field that is "no" unless it is chosen.
        default = getattr(ConceptTrainingArguments, name, None)
        return value not in (None, [], {}, default) and (value, default) != (False, "no")

    return {name: value for name, value in options.items() if is_chosen(name, value)}
