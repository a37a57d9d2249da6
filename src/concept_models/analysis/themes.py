"""Counting the texts that hold each topic and concept, in groups, and finding what sets a group apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from transformers import PreTrainedTokenizerBase

from ..data.periods import Dates, kind_of_period
from ..errors import InputError
from ..models.configuration_concept import is_doubtful
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.topic_list import list_topics
from .findings import Finder
from .questions import LEFT_OUT, ChosenRows, Key, Question, in_order
from .statistics import CLEAR, clarity, effective_size, wilson_interval
from .tally import Tally, read_chunks

TOPIC_WORDS = 3
QUOTE_CHARACTERS = 40  # on either side of a typical clause


class _Comparison(NamedTuple):
    """What each group is set against, and further fields for its topics, each (groups, topics)."""

    others: list[dict[str, Any] | None]
    of_topics: dict[str, np.ndarray]


def describe(model: ConceptPreTrainedModel, concept: int) -> dict[str, Any]:
    name, score = model.config.concept_names[concept], model.config.concept_name_scores[concept]
    topic = model.config.concept_topics[concept]
    return {"id": concept, "name": name, "topic": topic, "name_score": score, "doubtful": is_doubtful(score)}


def describe_topics(model: ConceptPreTrainedModel) -> dict[int, dict[str, Any]]:
    """By topic. The words of its commonest side say what a short name leaves out."""
    config = model.config
    words = {topic.id: topic.main_words[:TOPIC_WORDS] for topic in list_topics(config)}
    return {
        topic: describe(model, concepts[0])
        | {"id": topic, "name": config.topic_names[topic], "words": words.get(topic, [])}
        for topic, concepts in config.live_topics.items()
    }


def themes(
    model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, data: Any, by: str | Sequence[str] | None = None,
    dates: Dates = None, *, cache: bool = False, **question: Any,
) -> dict[str, Any]:  # fmt: skip
    """How many texts hold each topic and concept, with 95% intervals and a typical clause. This is `themes --json`.

    Args:
        data: A list of texts, a list of dictionaries, a data frame or a `Dataset`.
        by: One or two columns to group the texts by.
        dates: How dates are written, as `--dates` says it: such as `"day-first"`, `"sent=year-first"` or `"none"`.
        cache: Whether to keep what is found under `HF_HOME`, so that no later question runs the encoder.
        question: `every`, `where` and `label`, as the command has them. `where` may be a dictionary.
    """
    asked = Question(by, dates=dates, **question)
    label, rows = asked.label_id(model), ChosenRows(data, asked)
    keys, groups, periods = rows.groups()
    time = min(periods, default=None)
    # Over time, a group of the other column is also counted as a whole.
    series = [tuple(value for at, value in enumerate(key) if at != time) or ("all",) for key in keys]
    whole_keys = in_order(series) if periods else []
    whole_places = {key: at for at, key in enumerate(whole_keys)}
    whole_of = np.array([*map(whole_places.get, series), LEFT_OUT])  # by group, where `LEFT_OUT` indexes the last
    tally, wholes = Tally(model.config, len(keys)), Tally(model.config, len(whole_keys))
    for chunk in read_chunks(Finder(model, tokenizer, cache), rows.chunks, groups, label):
        tally.add(chunk)
        if periods:
            wholes.add(chunk._replace(groups=whole_of[chunk.groups]))
    if not tally.texts.any():
        raise InputError(f"There is no text where {' and '.join(asked.filters)}.")

    result = {"by": asked.columns, "filters": asked.filters}
    if time is None:
        return result | {"groups": _list_groups(model, tally, keys, _against_the_rest(tally))}
    listed = _list_groups(model, tally, keys, _against_the_period_before(tally, [key[time] for key in keys], series))
    wholes_listed = _list_groups(model, wholes, whole_keys, _against_the_rest(wholes))
    return result | {"every": periods[time], "time_column": time, "groups": listed, "wholes": wholes_listed}


def _against_the_rest(tally: Tally) -> _Comparison:
    own = tally.counts(tally.topic_holders)
    rest = own.map(lambda counts: counts.sum(0) - counts)
    found = clarity(own, rest)
    of_topics = {
        "elsewhere": np.where(rest.total > 0, rest.shares, np.array(None)),
        "stands_out": (found == CLEAR) & (own.shares > rest.shares),
        "other_texts": rest.texts,
        "clarity": found,
    }
    return _Comparison([{"texts": total} if total else None for total in rest.total[:, 0].tolist()], of_topics)


def _against_the_period_before(tally: Tally, periods: list[str], series: list[Key]) -> _Comparison:
    """That is the last one of its series with any text. A group such as "(blank)" is no period."""
    sizes, earlier, last = tally.texts.tolist(), np.full(len(periods), -1), dict[Key, int]()
    for group in sorted(np.flatnonzero(sizes).tolist(), key=periods.__getitem__):
        if kind_of_period(periods[group]):
            earlier[group], last[series[group]] = last.get(series[group], -1), group
    own, has_earlier = tally.counts(tally.topic_holders), earlier[:, None] >= 0
    before = own.map(lambda counts: counts[earlier] * has_earlier)
    found = clarity(own, before)
    of_topics = {
        "before": np.where(has_earlier, before.shares, np.array(None)),
        "jump": (found == CLEAR) * np.sign(own.shares - before.shares).astype(int),
        "other_texts": before.texts,
        "clarity": found,
    }
    others = [{"period": periods[group], "texts": sizes[group]} if group >= 0 else None for group in earlier.tolist()]
    return _Comparison(others, of_topics)


def _list_groups(
    model: ConceptPreTrainedModel, tally: Tally, keys: list[Key], comparison: _Comparison
) -> list[dict[str, Any]]:
    sizes, further = tally.texts.tolist(), {name: values.tolist() for name, values in comparison.of_topics.items()}
    of_topic, evidence = describe_topics(model), list(map(effective_size, tally.copies))
    described = {concept: describe(model, concept) for concepts in tally.topics.values() for concept in concepts}

    def figures(group: int, count: int, concept: int) -> dict[str, Any]:
        low, high = wilson_interval(count / sizes[group], evidence[group])
        example = next((each.clause for each in tally.examples.of((group, concept))), None)
        return {"texts": count, "share": count / sizes[group], "low": low, "high": high, "example": example}

    def passage(group: int, concept: int) -> dict[str, Any] | None:
        return next((each.cut(QUOTE_CHARACTERS).as_passage() for each in tally.examples.of((group, concept))), None)

    def listed(group: int) -> dict[str, Any]:
        counts, topic_counts = tally.concept_holders.texts[group].tolist(), tally.topic_holders.texts[group].tolist()
        concepts = [described[concept] | figures(group, counts[concept], concept) for concept in described]
        topics = []
        for at, (topic, own) in enumerate(tally.topics.items()):
            commonest = max(own, key=counts.__getitem__)
            counted = figures(group, topic_counts[at], commonest) | {"passage": passage(group, commonest)}
            topics.append(of_topic[topic] | counted | {name: values[group][at] for name, values in further.items()})
        concepts, topics = (sorted(found, key=lambda each: -each["texts"]) for found in (concepts, topics))
        values = list(keys[group])
        heading = {"name": " / ".join(values), "values": values, "texts": sizes[group]}
        return heading | {"other": comparison.others[group], "concepts": concepts, "topics": topics}

    return [listed(group) for group, size in enumerate(sizes) if size]
