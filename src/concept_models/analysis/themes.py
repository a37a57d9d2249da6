"""Counting the texts that hold each concept."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.stats import norm
from transformers import PreTrainedTokenizerBase

from ..data.columns import require_column
from ..data.encoded import EncodedDataset
from ..data.groups import Grouping, group_order
from ..data.labels import resolve_ids
from ..data.loading import read_inputs
from ..errors import InputError
from ..inference.clause_table import Clause, cut_clauses
from ..inference.ignoring import as_trained
from ..inference.presence import find_present
from ..inference.present_code import use_present_code
from ..inference.reader import read_texts
from ..inference.reading import Reading
from ..inference.words import word_spans
from ..models.configuration_concept import is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from ..progress import progress_bar

Z = float(norm.ppf(0.975))  # intervals are of 95%
ROWS_PER_CHUNK = 512
TYPICAL_WORDS = range(4, 16)

Chunks = Callable[[], Iterable[EncodedDataset]]  # starts a pass over the rows


def chunks_of(data: Any) -> Chunks:
    rows = read_inputs(data)
    every = range(len(rows))
    return lambda: (rows.select(every[start : start + ROWS_PER_CHUNK]) for start in every[::ROWS_PER_CHUNK])


def read_chunks(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, chunks: Chunks
) -> Iterator[tuple[EncodedDataset, dict[int, Reading]]]:
    """Each chunk's rows that have a text, and their readings."""
    tokenizer = as_trained(tokenizer, model.config)
    with progress_bar("Reading", unit="text") as bar:
        for chunk in chunks():
            if rows := chunk.select(row for row, text in enumerate(chunk.inputs["text"]) if text.strip()):
                texts, pairs = rows.inputs["text"], rows.inputs.get("text_pair")
                yield rows, dict(enumerate(read_texts(model, tokenizer, texts, pairs)))
                bar.update(len(rows))
        if not bar.n:
            raise InputError("Every text is empty.")


def describe(model: ConceptPreTrainedModel, concept: int) -> dict[str, Any]:
    name, score = model.config.concept_names[concept], model.config.concept_name_scores[concept]
    topic = model.config.concept_topics[concept]
    return {"id": concept, "name": name, "topic": topic, "name_score": score, "doubtful": is_doubtful(score)}


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    centre, reach = count + Z**2 / 2, Z * (count * (total - count) / total + Z**2 / 4) ** 0.5
    low, high = ((centre + sign * reach) / (total + Z**2) for sign in (-1, 1))
    return (low if count else 0.0), (high if count < total else 1.0)


def _typicality(clause: Clause, activations: np.ndarray, top_words: list[str]) -> tuple[bool, bool, float]:
    """Highest for the best example. Strength comes last, since the strongest clause is often a stray one."""
    has_top_word = any(clause.text[start:end].lower() in top_words for start, end in word_spans(clause.text))
    is_quickly_read = len(clause.words) in TYPICAL_WORDS
    purity = activations.max() / activations.sum()
    return has_top_word, is_quickly_read, float(purity * activations.max() ** 0.2)


def themes(
    model: ConceptPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    data: Any,
    by: str | None = None,
    dates: str | None = None,
) -> dict[str, Any]:
    """How many texts hold each concept, with 95% intervals and a typical clause. This is `themes --json`.

    Args:
        data: A list of texts, a list of dictionaries, or a `Dataset`.
        by: A column to group the texts by. Dates are grouped by month.
        dates: `"day-first"` or `"month-first"` to say how that column's dates are written, or `"none"` if it has none.
    """
    return count_themes(use_present_code(model), tokenizer, chunks_of(data), by, dates)


def count_themes(
    model: ConceptPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    chunks: Chunks,
    by: str | None,
    dates: str | None = None,
) -> dict[str, Any]:
    def cells(rows: EncodedDataset) -> list[Any]:
        column = rows.table.columns[name := require_column(rows.table, by or "")]
        return resolve_ids([column[at] for at in rows.positions], rows.table.class_names.get(name))

    group_of = Grouping(by, (cell for chunk in chunks() for cell in cells(chunk)), dates) if by else None
    config = model.config
    sizes: Counter[str] = Counter()
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(config.num_concepts, dtype=int))
    topics = {topic: concepts for topic, concepts in config.live_topics.items() if topic != config.other_topic}
    topic_counts: dict[str, Counter[int]] = defaultdict(Counter)
    typical: dict[tuple[str, int], tuple[tuple[bool, bool, float], str]] = {}
    for rows, readings in read_chunks(model, tokenizer, chunks):
        groups = list(map(group_of, cells(rows))) if group_of else ["all"] * len(rows)
        present = find_present(np.array([each.activations for each in readings.values()]), config)
        sizes.update(groups)
        for group, held in zip(groups, present, strict=True):
            counts[group] += held
            topic_counts[group].update({config.concept_topics[concept] for concept in np.flatnonzero(held)})
        for clause, activations in cut_clauses(model, tokenizer, readings):
            concept = int(activations.argmax())
            if present[clause.row, concept] and activations[concept] > 0:
                merit = _typicality(clause, activations, config.concept_words[concept] if config.concept_words else [])
                place = groups[clause.row], concept
                typical[place] = max(typical.get(place, (merit, "")), (merit, clause.text))

    def figures(count: int, group: str) -> dict[str, Any]:
        low, high = wilson_interval(count, sizes[group])
        return {"texts": count, "share": count / sizes[group], "low": low, "high": high}

    def of_concept(group: str, concept: int) -> dict[str, Any]:
        example = typical.get((group, concept), (None, None))[1]
        return describe(model, concept) | figures(int(counts[group][concept]), group) | {"example": example}

    def of_topic(group: str, topic: int) -> dict[str, Any]:
        commonest = of_concept(group, max(topics[topic], key=lambda concept: counts[group][concept]))
        return commonest | {"id": topic, "name": config.topic_names[topic]} | figures(topic_counts[group][topic], group)

    def listed(group: str) -> dict[str, Any]:
        found = {
            "concepts": [of_concept(group, concept) for concepts in topics.values() for concept in concepts],
            "topics": [of_topic(group, topic) for topic in topics],
        }
        by_count = {kind: sorted(themes, key=lambda each: -each["texts"]) for kind, themes in found.items()}
        return {"name": group, "texts": sizes[group], **by_count}

    return {"groups": [listed(group) for group in sorted(sizes, key=group_order)]}
