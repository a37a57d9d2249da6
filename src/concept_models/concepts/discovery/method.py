"""The method: define each topic in words, and give every clause a topic by those words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from ...data.codebook import Entry, Example
from ...data.labels import category_key
from ...inference.excerpts import ConceptEvidence, Exemplar, Span
from ...judging.prompts import codebook_request
from ...judging.protocol import CodebookJudge, Judge
from ...models.configuration_concept import OTHER, VERDICT_TOPIC, Topic
from ..evidence import NAMING_EXEMPLARS
from ..notes import Notes
from .headings import choose_topics
from .proposing import cluster, describe_group, form_letters
from .prototypes import (
    ExampleClauses,
    Prototypes,
    Pulls,
    Sorted,
    embed_definitions,
    examples_of,
    fit_prototypes,
    guess_weights,
    nearest_topics,
    spread,
)
from .sample import Pool, Sample
from .stock import stock_text
from .vocabulary import Vocabulary

GROUPS_FOR_A_JUDGE = 3  # for each topic. A judge joins what is one subject far better than the encoder does.
MOST_SHOWN_GROUPS = 200
READ_CLAUSES = 900
GREETED_CLAUSES = 600
# Against one sorted clause:
DEFINITION_WEIGHT = 2.0
STOCK_WEIGHT = 0.3


@dataclass(frozen=True)
class Given:
    """What the user has said about the topics."""

    codebook: list[Entry] = field(default_factory=list)  # without "other"
    examples: list[Example] = field(default_factory=list)
    is_whole: bool = False  # whether these are all the topics, unless a larger number is asked for


class Rehearsed(NamedTuple):
    """A text whose topic is known, which training goes on reading."""

    text: str
    stock: str = ""  # the start of it that says nothing


@dataclass(frozen=True)
class LearnedTopics:
    records: list[Topic]
    prototypes: Prototypes
    rehearsed: list[Rehearsed]
    known: list[Sorted]  # their clauses
    notes: Notes


def learn_topics(
    sample: Sample, given: Given, count: int, is_exact: bool, judge: Judge | None, task: str, pulls: Pulls
) -> LearnedTopics:
    """At most `count` topics or, with `is_exact`, that many; and then "other"."""
    pool, vocabulary = sample.pool, Vocabulary(sample)

    # 1. Propose.
    clusters = cluster(pool.features, pool.weights, min(GROUPS_FOR_A_JUDGE * count, MOST_SHOWN_GROUPS), sample.seed)
    groups = [describe_group(pool, vocabulary, members) for members in clusters]

    # 2. Write. Where no judge does, the encoder chooses headings.
    codebook, written, chosen = list(given.codebook), [], []
    if len(codebook) < count:
        codebook += _unlike(codebook, form_letters(sample))[: count - len(codebook) - 1]
    if len(codebook) < count and isinstance(judge, CodebookJudge):
        written = _unlike(codebook, judge.write_codebook(groups, count - len(codebook), codebook, task))
        codebook += written[: count - len(codebook)]
    is_sorted = {example.text for example in given.examples}
    examples = [*given.examples, *(example for example in examples_of(codebook) if example.text not in is_sorted)]
    if len(codebook) < count and (is_exact or not written):
        chosen = choose_topics(sample, vocabulary, codebook, examples, count, is_exact)
        codebook += chosen if judge is None or written else name_one_by_one(judge, chosen, codebook, task)

    # 3. Read.
    examples += read(judge, codebook, unsorted_clauses(pool, examples)[:READ_CLAUSES], task)

    # 4. Learn. ConceptTrainer goes on from here.
    typical = examples_of(codebook[len(codebook) - len(chosen) :])
    prototypes, known, rehearsed = _fit(sample, codebook, examples + typical, given, pulls)

    fixed = len(given.codebook)
    records = [Topic(name=e.name, definition=e.definition, is_fixed=at < fixed) for at, e in enumerate(codebook)]
    records.append(Topic(name=OTHER, definition="", is_fixed=True))
    notes = Notes(list(dict.fromkeys(examples)), codebook_request(groups, count - fixed, given.codebook, task))
    return LearnedTopics(records, prototypes, rehearsed, known, notes)


def _unlike(codebook: Sequence[Entry], new: Sequence[Entry]) -> list[Entry]:
    taken = {OTHER, *(category_key(entry.name) for entry in codebook)}
    return [entry for entry in new if category_key(entry.name) not in taken]


def name_one_by_one(judge: Judge, entries: Sequence[Entry], others: Sequence[Entry], task: str) -> list[Entry]:
    """For a judge that cannot write a whole codebook. An entry keeps its name unless it gets a new and free one."""

    def evidence(entry: Entry) -> ConceptEvidence:
        words = [word for word in entry.definition.split(", ") if word]
        exemplars = (Exemplar(text, (Span(0, len(text), 1.0),)) for text in entry.examples[:NAMING_EXEMPLARS])
        shares = tuple((word, 1 / len(words)) for word in words)
        return ConceptEvidence(tuple(exemplars), (entry.name, *words), shares, entry.examples)

    named = list(entries)
    asked = [at for at, entry in enumerate(entries) if entry.name != VERDICT_TOPIC and entry.examples]
    for at, naming in zip(asked, judge.name_concepts([evidence(entries[at]) for at in asked], task), strict=True):
        if naming and naming.name and _unlike([*others, *named], [Entry(naming.name)]):
            named[at] = replace(named[at], name=naming.name)
    return named


def unsorted_clauses(pool: Pool, examples: Sequence[Example]) -> list[str]:
    """The pool's, with no near copies."""
    is_sorted = {example.text.casefold() for example in examples}
    return [pool.texts[at] for at in pool.originals if pool.texts[at].casefold() not in is_sorted]


def read(judge: Judge | None, codebook: Sequence[Entry], clauses: Sequence[str], task: str) -> list[Example]:
    """Those that the judge could sort."""
    if not (clauses and isinstance(judge, CodebookJudge)):
        return []
    answers = zip(clauses, judge.read(codebook, clauses, task), strict=True)
    return [Example(clause, topic) for clause, topic in answers if topic is not None]


def _fit(
    sample: Sample, codebook: list[Entry], examples: list[Example], given: Given, pulls: Pulls
) -> tuple[Prototypes, list[Sorted], list[Rehearsed]]:
    """The prototypes; the clauses whose topics are known; and the texts that those lie in."""
    names, other = [*(entry.name for entry in codebook), OTHER], len(codebook)
    # The user's "none of these" leaves open which of the discovered topics a text has.
    is_open = {each for each in given.examples if each.topic == OTHER and len(codebook) > len(given.codebook)}
    own = ExampleClauses(sample, [example for example in examples if example not in is_open], names)
    stock = ExampleClauses(sample, [Example(text, OTHER) for text in stock_text().stock], names)
    definitions = embed_definitions(sample, codebook)
    seeds = F.normalize(F.pad(definitions, (0, 0, 0, 1)) + own.means(), dim=-1)
    seeds[other] = stock.means()[other]
    directions = spread(sample, seeds, other, pulls)

    left_open = ExampleClauses(sample, [each for each in given.examples if each in is_open], names).sort(directions)
    discovered = directions * (torch.arange(len(names)) >= len(given.codebook))[:, None]
    left_open = replace(left_open, topics=nearest_topics(left_open.features, discovered, other))
    known = [stock.sort(directions), left_open, own.sort(directions)]
    guesses = nearest_topics(sample.pool.features, directions, other)
    parts = [
        (definitions, torch.arange(other), DEFINITION_WEIGHT),
        (sample.pool.features, guesses, guess_weights(sample)),
        *((each.features, each.topics, weight) for each, weight in zip(known, (STOCK_WEIGHT, 1, 1), strict=True)),
    ]
    blank = Prototypes(torch.zeros_like(seeds), torch.zeros(len(names)))
    greetings = _greeted(sample, fit_prototypes(parts, blank), names)
    greeted = ExampleClauses(sample, list(greetings), names).sort(directions)
    prototypes = fit_prototypes([*parts, (greeted.features, greeted.topics, STOCK_WEIGHT)], blank)
    rehearsed = [Rehearsed(text, text) for text in stock_text().stock]
    rehearsed += [Rehearsed(example.text, greetings.get(example, "")) for example in (*examples, *greetings)]
    return prototypes, [greeted, *known], list(dict.fromkeys(rehearsed))


def _greeted(sample: Sample, prototypes: Prototypes, names: list[str]) -> dict[Example, str]:
    """Clauses that a greeting opens with no comma, each with that greeting. The model learns that it changes nothing."""
    pool, stock, random = sample.pool, stock_text(), np.random.default_rng(sample.seed)
    chosen = pool.originals[-GREETED_CLAUSES:]
    topics = prototypes.logits(pool.features[chosen]).argmax(1).tolist()
    openings = [random.choice(stock.greetings).format(random.choice(stock.addressees)) for _ in chosen]
    greeted = zip(openings, chosen, topics, strict=True)
    return {Example(f"{opening} {pool.texts[at]}", names[topic]): opening for opening, at, topic in greeted}
