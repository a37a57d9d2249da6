"""The method: define each topic in words, and give every clause a topic by those words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch.nn import functional as F

from ...data.codebook import Entry, Example
from ...data.labels import category_key
from ...inference.excerpts import ConceptEvidence, Exemplar, Span
from ...judging.prompts import codebook_request
from ...judging.protocol import Group, Judge
from ...models.configuration_concept import MAX_TOPICS, OTHER, VERDICT_TOPIC, Topic
from ..evidence import NAMING_EXEMPLARS
from ..notes import Notes
from .headings import Chosen, Headings
from .proposing import LETTER_DEFINITION, centre_of, describe_group, form_letters, groups_of
from .prototypes import (
    ExampleClauses,
    Part,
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
from .subjects import groups_within_labels

GROUPS_FOR_A_JUDGE = 3  # for each topic. A judge joins what is one subject far better than the encoder does.
MOST_SHOWN_GROUPS = 200
READ_CLAUSES = 900


@dataclass(frozen=True)
class Given:
    """What the user has said about the topics."""

    codebook: list[Entry] = field(default_factory=list)  # without "other"
    examples: list[Example] = field(default_factory=list)
    is_whole: bool = False  # whether these are all the topics, unless a larger number is asked for


@dataclass(frozen=True)
class Wanted:
    """How many topics there should be, "other" aside."""

    count: int  # at most or, with `is_exact`, as near to it as can be
    is_exact: bool
    by_label: Sequence[int] = ()  # how many of them to propose within each label, where the labels are subjects


@dataclass(frozen=True)
class LearnedTopics:
    records: list[Topic]
    prototypes: Prototypes
    known: list[Sorted]  # the clauses whose topics are no guess. A later part outranks an earlier one.
    notes: Notes


def learn_topics(
    sample: Sample, given: Given, wanted: Wanted, judge: Judge | None, task: str, pulls: Pulls
) -> LearnedTopics:
    """The codebook, and a prototype for each of its topics. `ConceptTrainer` goes on from those."""
    # 1. Propose, unless the user's codebook leaves no topic to find.
    groups = propose(sample, wanted) if len(given.codebook) < wanted.count else []

    # 2. Write. Where no judge does, the encoder chooses headings.
    codebook, count, written = list(given.codebook), wanted.count, list[Entry]()
    if len(codebook) < count:
        codebook += _unlike(codebook, form_letters(sample))[: count - len(codebook) - 1]
    if len(codebook) < count <= MAX_TOPICS and judge is not None:
        written = _unlike(codebook, judge.write_codebook(groups, count - len(codebook), codebook, task))
        codebook += written[: count - len(codebook)]
    is_sorted = {example.text for example in given.examples}
    examples = [*given.examples, *(example for example in examples_of(codebook) if example.text not in is_sorted)]
    chosen: list[Chosen] = []
    if len(codebook) < count and (wanted.is_exact or not written):
        by_label = () if written else wanted.by_label
        chosen = Headings(sample, with_pairs=bool(by_label)).choose(
            codebook, examples, count, wanted.is_exact, by_label
        )
        entries = [each.entry for each in chosen]
        codebook += entries if judge is None or written else name_one_by_one(judge, entries, codebook, task)

    # 3. Read.
    examples += read(judge, codebook, unsorted_clauses(sample.pool, examples)[:READ_CLAUSES], task)

    # 4. Learn.
    prototypes, known = _fit(sample, codebook, examples, chosen, given, pulls)

    fixed = len(given.codebook)
    records = [Topic(name=e.name, definition=e.definition, is_fixed=at < fixed) for at, e in enumerate(codebook)]
    records.append(Topic(name=OTHER, definition="", is_fixed=True))
    request = codebook_request(groups, count - fixed, given.codebook, task) if groups else ""
    notes = Notes(list(dict.fromkeys(examples)), request)
    return LearnedTopics(records, prototypes, known, notes)


def propose(sample: Sample, wanted: Wanted) -> list[Group]:
    """More groups than there will be topics, for a judge to read."""
    names = sample.model.config.id2label
    count, groups = min(GROUPS_FOR_A_JUDGE * wanted.count, MOST_SHOWN_GROUPS), []
    if wanted.by_label and wanted.count <= MAX_TOPICS:
        counts = [topics * count // wanted.count for topics in wanted.by_label]
        for label, own in enumerate(groups_within_labels(sample, counts)):
            groups += [describe_group(sample, members, names[label]) for members in own]
    whole_pool = groups_of(sample, max(1, count - len(groups)))
    return groups + [describe_group(sample, members) for members in whole_pool]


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
    if judge is None:
        return []
    answers = zip(clauses, judge.read(codebook, clauses, task), strict=True)
    return [Example(clause, topic) for clause, topic in answers if topic is not None]


def _fit(
    sample: Sample, codebook: list[Entry], examples: list[Example], chosen: list[Chosen], given: Given, pulls: Pulls
) -> tuple[Prototypes, list[Sorted]]:
    """The prototypes, and the clauses whose topics are known. The `chosen` topics are the codebook's last."""
    pool, names, other = sample.pool, [*(entry.name for entry in codebook), OTHER], len(codebook)
    grouped = dict(enumerate((each.members for each in chosen), other - len(chosen)))
    examples = examples + examples_of([codebook[topic] for topic, members in grouped.items() if not len(members)])
    # The user's "none of these" leaves open which of the discovered topics a text has.
    is_open = {each for each in given.examples if each.topic == OTHER and len(codebook) > len(given.codebook)}
    own = ExampleClauses(sample, [example for example in examples if example not in is_open], names)
    stock = ExampleClauses(sample, [Example(text, OTHER) for text in stock_text().stock], names)

    definitions = embed_definitions(sample, codebook)
    seeds = F.pad(definitions, (0, 0, 0, 1)) + own.means()
    for topic, members in grouped.items():
        seeds[topic] += centre_of(pool, members)
    seeds[other] = stock.means()[other]
    directions = spread(sample, F.normalize(seeds, dim=-1), other, pulls)

    left_open = ExampleClauses(sample, [each for each in given.examples if each in is_open], names).sort(directions)
    discovered = directions * (torch.arange(len(names)) >= len(given.codebook))[:, None]
    left_open = replace(left_open, topics=nearest_topics(left_open.features, discovered, other))
    in_groups = Sorted.of_groups(pool, grouped)

    # A clause that speaks for no label, such as a line of a log, has no label's topic, however near it lies to one.
    of_labels = [topic for topic, each in zip(grouped, chosen, strict=True) if each.is_of_label]
    # Nor is a clause part of a form letter for being on the same subject.
    letters = [topic for topic, entry in enumerate(codebook) if entry.definition == LETTER_DEFINITION]
    guessable = directions.index_fill(0, torch.tensor([*of_labels, *letters]).long(), 0)
    guesses = nearest_topics(pool.features, guessable, other)
    is_guessed = ~torch.isin(pool.keys, in_groups.keys)
    known = [stock.sort(directions), in_groups, left_open, own.sort(directions)]
    parts: list[Part] = [
        (definitions, torch.arange(other), 1),
        (pool.features, guesses, guess_weights(sample) * is_guessed),
        *((clauses.features, clauses.topics, 1) for clauses in known),
    ]
    return fit_prototypes(parts, Prototypes.blank(*seeds.shape)), known
