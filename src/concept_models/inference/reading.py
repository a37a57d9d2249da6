"""Running a model over texts, and gathering its attention by whole words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedTokenizerBase

from ..models.configuration_concept import DEFAULT_NUM_CONCEPTS
from ..models.modeling_concept import ConceptPreTrainedModel
from .tokenizing import Words, words_of_texts

TOKENS_PER_BATCH = 2048
# A concept model cuts a batch into windows, and sorts those itself. Among more, it finds more that are alike.
TOKENS_PER_READING = 16_384
TEXTS_PER_CHUNK = 1024
CHARACTERS_PER_CHUNK = 1_000_000


@dataclass(frozen=True)
class Reading:
    """What a model made of one text."""

    words: Words
    attention: np.ndarray  # (words, concepts)
    activations: np.ndarray  # (concepts,)
    logits: np.ndarray  # (labels,)
    topic_fit: np.ndarray | None = None  # (words,) the cosine between a word's clause and the nearest concept's topic

    @classmethod
    def from_tokens(cls, words: Words, attention: torch.Tensor, logits: torch.Tensor) -> "Reading":
        """attention: (concepts, tokens), without padding."""
        tokens = attention.float().cpu().numpy().T
        return cls(words, words.sum_tokens(tokens), tokens.sum(0, dtype=np.float64), logits.float().cpu().numpy())


def batches_by_length(lengths: Sequence[int], tokens_per_batch: int = TOKENS_PER_BATCH) -> list[list[int]]:
    """Indices in batches of similar length, longest first, so that little is padding."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > tokens_per_batch:
            batches.append([])
        batches[-1].append(index)
    return batches


def reading_size(model: ConceptPreTrainedModel) -> int:
    """The tokens in a batch for `model`. Each has an attention for every concept, so many concepts mean fewer."""
    share = min(1.0, DEFAULT_NUM_CONCEPTS / model.config.num_concepts)
    return max(TOKENS_PER_BATCH, int(share * TOKENS_PER_READING))


def pad_inputs(
    rows: Mapping[str, Sequence[Sequence[int] | np.ndarray]], pad_token_id: int | None
) -> dict[str, torch.Tensor]:
    """Pad `input_ids` and any `token_type_ids` on the right, and add their `attention_mask`."""
    padding = {"input_ids": pad_token_id or 0, "token_type_ids": 0}
    inputs = {
        name: pad_sequence([torch.as_tensor(row, dtype=torch.long) for row in rows[name]], True, value)
        for name, value in padding.items()
        if name in rows
    }
    lengths = torch.tensor([len(row) for row in rows["input_ids"]])
    return {**inputs, "attention_mask": (torch.arange(inputs["input_ids"].shape[1]) < lengths[:, None]).long()}


def _chunks(texts: Sequence[str], pairs: Sequence[str] | None) -> Iterator[tuple[list[str], list[str] | None]]:
    for start in range(0, len(texts), TEXTS_PER_CHUNK):
        some = list(texts[start : start + TEXTS_PER_CHUNK])
        their_pairs = None if pairs is None else list(pairs[start : start + TEXTS_PER_CHUNK])
        parts = np.cumsum([len(text) if isinstance(text, str) else 0 for text in some]) // CHARACTERS_PER_CHUNK
        for part in np.unique(parts):
            first, end = np.searchsorted(parts, [part, part + 1])
            yield some[first:end], their_pairs and their_pairs[first:end]


def _with_topic_fit(model: ConceptPreTrainedModel, given: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    inputs = model.encoder_inputs(**given)
    states = model.read(inputs)
    _, topics, *_ = model.topics.parts(states)
    fit = (topics @ model.topics.concept_vectors()[model.config.live_concepts].T.to(topics.dtype)).amax(-1)
    return model.classify(model.attend(states), model.token_weights(inputs)) | {"topic_fit": fit}


def read_texts(
    model: ConceptPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    texts: Sequence[str],
    pairs: Sequence[str] | None = None,
    with_topic_fit: bool = False,
) -> Iterator[Reading]:
    """Read the texts in order. They are batched by length within chunks, so memory does not grow with their number."""
    model.eval()
    for some, their_pairs in _chunks(texts, pairs):
        encoded, words = words_of_texts(tokenizer, some, their_pairs)
        lengths = [len(ids) for ids in encoded["input_ids"]]
        readings = {}
        for batch in batches_by_length(lengths, reading_size(model)):
            inputs = pad_inputs(
                {name: [rows[i] for i in batch] for name, rows in encoded.items()}, tokenizer.pad_token_id
            )
            inputs = {name: values.to(model.device) for name, values in inputs.items()}
            with torch.inference_mode():
                output = _with_topic_fit(model, inputs) if with_topic_fit else model(**inputs, return_dict=True)
            for row, index in enumerate(batch):
                attention = output["concept_attention"][row, :, : lengths[index]]
                readings[index] = Reading.from_tokens(words[index], attention, output["logits"][row])
                if with_topic_fit:
                    fit = words[index].sum_tokens(output["topic_fit"][row, : lengths[index]].cpu().numpy())
                    tokens = words[index].sum_tokens(np.ones(lengths[index])).clip(min=1)
                    readings[index] = replace(readings[index], topic_fit=fit / tokens)
        yield from (readings[index] for index in range(len(some)))
