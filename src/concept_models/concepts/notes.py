"""What training keeps beside a model for the next round. It quotes the data, so it is never uploaded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..data.codebook import Example, examples_rows, read_examples
from ..data.spreadsheets import write_csv
from ..storage.folders import PROMPT_NAME, READINGS_NAME


@dataclass(frozen=True)
class Notes:
    readings: list[Example] = field(default_factory=list)  # what the judge read, and what the user sorted
    prompt: str = ""  # the request for a codebook, to paste into any assistant

    def with_readings(self, new: Sequence[Example]) -> "Notes":
        """They replace any earlier readings of the same texts."""
        texts = {example.text for example in new}
        return replace(self, readings=[*(old for old in self.readings if old.text not in texts), *new])

    def renamed(self, names: Mapping[str, str]) -> "Notes":
        """`names` has the new name of each topic that is left."""
        kept = [Example(old.text, names[old.topic]) for old in self.readings if old.topic in names]
        return replace(self, readings=kept)

    def write(self, folder: Path) -> None:
        write_csv(examples_rows(self.readings), folder / READINGS_NAME)
        if self.prompt:
            (folder / PROMPT_NAME).write_text(self.prompt, encoding="utf-8", errors="replace")

    @classmethod
    def read(cls, folder: Path, names: Sequence[str]) -> "Notes":
        """Empty if the model came without them. `names` are its topics'."""
        readings, prompt = folder / READINGS_NAME, folder / PROMPT_NAME
        return cls(
            read_examples(readings, names) if readings.is_file() else [],
            prompt.read_text("utf-8", "replace") if prompt.is_file() else "",
        )
