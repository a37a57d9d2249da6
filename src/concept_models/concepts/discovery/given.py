"""Gathering what the user has said about the topics. Seeds and categories are entries and examples like any other."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...data.codebook import Entry, Example, read_codebook, read_examples
from ...data.labels import category_key
from ...data.tables import listing
from ...errors import InputError
from ...inference.tokenized import TokenizedTexts
from ...models.configuration_concept import MAX_TOPICS, OTHER
from .categories import Categories, category_examples
from .method import Given


def gather_given(
    codebook: Any, examples: Any, seeds: Mapping[str, Sequence[str]], categories: Categories | None,
    train: TokenizedTexts,
) -> Given:  # fmt: skip
    """`codebook` and `examples` are as the user gave them, or `None`."""
    entries = [] if codebook is None else read_codebook(codebook)
    entries += [Entry(name, examples=tuple(phrases)) for name, phrases in seeds.items()]
    entries += map(Entry, categories.names if categories else ())
    sorted_texts = [] if examples is None else read_examples(examples, [entry.name for entry in entries])
    if codebook is None:
        entries += [Entry(name) for name in dict.fromkeys(example.topic for example in sorted_texts)]
    sorted_texts += category_examples(categories, train) if categories else []

    by_key = {OTHER: Entry(OTHER)}
    for entry in entries:
        if by_key.setdefault(category_key(entry.name), entry) is not entry:
            sorted_texts += [Example(text, entry.name) for text in entry.examples]
    if len(by_key) - 1 > MAX_TOPICS:
        raise InputError(f"You gave {len(by_key) - 1:,} topics; the limit is {MAX_TOPICS}.")
    names = [entry.name for entry in by_key.values()]
    return Given(list(by_key.values())[1:], with_known_topics(sorted_texts, names), is_whole=codebook is not None)


def with_known_topics(examples: Sequence[Example], names: Sequence[str]) -> list[Example]:
    """In the spelling of `names`, which include "other"."""
    spellings = {category_key(name): name for name in names}
    if unknown := sorted({example.topic for example in examples if category_key(example.topic) not in spellings}):
        raise InputError(f"The examples have the topic {unknown[0]!r}, which is none of these: {listing(names, 30)}.")
    return [Example(example.text, spellings[category_key(example.topic)]) for example in examples]
