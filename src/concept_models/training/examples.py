"""A user's data set, raw or tokenized, as compact tokenized examples."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import datasets
import numpy as np
import torch
from transformers import PreTrainedTokenizerBase

from ..data.tokenizing import Words, tokenize, words_of_ids, words_of_texts
from ..errors import InputError
from ..explaining.reading import pad_inputs

TEXT_COLUMNS = ("text", "content", "sentence", "review", "sentence1", "text1", "premise")
PARTNERS = {"sentence1": "sentence2", "text1": "text2", "premise": "hypothesis"}
LABEL_COLUMNS = ("labels", "label")
ROWS_PER_CHUNK = 1000


class Table:
    """The columns of a `datasets.Dataset`, or of any sequence of dictionaries."""

    def __init__(self, dataset: Any) -> None:
        if not hasattr(dataset, "__len__") or isinstance(dataset, dict):
            raise InputError(f"Give one split with a length, such as dataset['train'], not {type(dataset).__name__}.")
        if not len(dataset):
            raise InputError("The data set has no rows.")
        self._dataset = dataset.with_format(None) if isinstance(dataset, datasets.Dataset) else dataset
        self.names = list(self._dataset[0])

    def column(self, name: str) -> list[Any]:
        if isinstance(self._dataset, datasets.Dataset):
            return self._dataset[name][:]
        values = (self._dataset[row][name] for row in range(len(self._dataset)))
        return [
            value.tolist() if isinstance(value, torch.Tensor | np.ndarray | np.generic) else value for value in values
        ]

    def find(self, chosen: str | None, usual: Sequence[str]) -> str | None:
        """The column that the user chose, or else the first with a usual name."""
        if chosen is not None and chosen not in self.names:
            raise InputError(f"There is no column {chosen!r}. The columns are: {', '.join(self.names)}.")
        return chosen or next((name for wanted in usual for name in self.names if name.lower() == wanted), None)

    def class_names(self, name: str) -> list[str] | None:
        feature = self._dataset.features[name] if isinstance(self._dataset, datasets.Dataset) else None
        return feature.names if isinstance(feature, datasets.ClassLabel) else None


class Examples(torch.utils.data.Dataset):
    """Tokenized texts in flat arrays, with their encoded labels if they have any."""

    def __init__(
        self,
        table: Table,
        tokenizer: PreTrainedTokenizerBase,
        labels: list[Any] | None,
        text_column: str | None = None,
        text_pair_column: str | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.labels = None if labels is None else torch.tensor(labels)
        self.texts: list[str] | None = None
        self.pairs: list[str] | None = None
        if "input_ids" in table.names:
            chunks: Any = [_without_padding(table)]
        else:
            text_column = table.find(text_column, TEXT_COLUMNS)
            if text_column is None:
                raise InputError(f"Which column holds the texts? Set text_column to one of: {', '.join(table.names)}.")
            self.texts = table.column(text_column)
            if pair_column := table.find(text_pair_column, [PARTNERS.get(text_column.lower(), "text_pair")]):
                self.pairs = table.column(pair_column)
            chunks = (tokenize(tokenizer, *self._rows(rows)) for rows in _ranges(range(len(self.texts))))
        lengths: list[int] = []
        parts: dict[str, list[np.ndarray]] = {}
        for chunk in chunks:
            lengths += map(len, chunk["input_ids"])
            for name in {"input_ids", "token_type_ids"} & set(chunk):
                parts.setdefault(name, []).append(np.fromiter(chain.from_iterable(chunk[name]), dtype=np.int32))
        self.tokens = {name: np.concatenate(parts[name]) for name in sorted(parts)}  # each (all tokens,)
        self.lengths = np.array(lengths)
        self._starts = np.concatenate([[0], self.lengths.cumsum()])

    def _rows(self, rows: Sequence[int]) -> tuple[list[str], list[str] | None]:
        assert self.texts is not None
        return [self.texts[row] for row in rows], self.pairs and [self.pairs[row] for row in rows]

    def __len__(self) -> int:
        return len(self.lengths)

    def place(self, index: int) -> slice:
        """Where an example's tokens lie in an array over all tokens."""
        return slice(self._starts[index], self._starts[index + 1])

    def __getitem__(self, index: int) -> dict[str, Any]:
        item = {name: values[self.place(index)].tolist() for name, values in self.tokens.items()}
        item["attention_mask"] = [1] * len(item["input_ids"])
        if self.labels is not None:
            item["labels"] = self.labels[index].tolist()
        return item

    def inputs(self, indices: Sequence[int], device: torch.device) -> dict[str, torch.Tensor]:
        """The padded model inputs of some examples, without their labels."""
        rows = {name: [values[self.place(index)] for index in indices] for name, values in self.tokens.items()}
        return {name: values.to(device) for name, values in pad_inputs(rows, self.tokenizer.pad_token_id).items()}

    def words(self, indices: Sequence[int]) -> list[Words]:
        if self.texts is None:
            return [words_of_ids(self.tokenizer, self[index]["input_ids"]) for index in indices]
        return [words for rows in _ranges(indices) for words in words_of_texts(self.tokenizer, *self._rows(rows))[1]]

    def sample(self, tokens: int, seed: int) -> list[int]:
        """A random sample of examples with about that many tokens, or all of them, in their own order."""
        order = np.random.default_rng(seed).permutation(len(self))
        return sorted(order[: np.searchsorted(self.lengths[order].cumsum(), tokens) + 1].tolist())


def _ranges(rows: Sequence[int]) -> Iterator[Sequence[int]]:
    return (rows[start : start + ROWS_PER_CHUNK] for start in range(0, len(rows), ROWS_PER_CHUNK))


def _without_padding(table: Table) -> dict[str, list[list[int]]]:
    columns = {name: table.column(name) for name in ("input_ids", "token_type_ids") if name in table.names}
    if "attention_mask" not in table.names:
        return columns
    masks = table.column("attention_mask")
    return {
        name: [[token for token, real in zip(*pair, strict=True) if real] for pair in zip(rows, masks, strict=True)]
        for name, rows in columns.items()
    }


class LengthGroupedSampler(torch.utils.data.Sampler[int]):
    """Shuffled batches of similar length. Only the seed and the epoch set the order, so a run resumes exactly."""

    BATCHES_PER_GROUP = 50

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int) -> None:
        self._lengths, self._batch_size, self._seed, self._epoch = lengths, batch_size, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self._seed, self._epoch])
        order = random.permutation(len(self))
        whole = len(self) - len(self) % self._batch_size
        groups = np.arange(whole) // (self._batch_size * self.BATCHES_PER_GROUP)
        batches = order[np.lexsort((self._lengths[order[:whole]], groups))].reshape(-1, self._batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *order[whole:].tolist()])
