"""The result of `themes`: for a terminal, as the rows of a CSV file, and as a page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median, median_low
from typing import Any

from ..analysis.statistics import NOTABLE
from ..data.periods import first_day, kind_of_period
from ..models.configuration_concept import VERDICT_TOPIC
from .evidence import share_and_count, smallness_note
from .markup import name_of, render_counts
from .terminal import as_read, make_console, make_table, plain

LEADING_TOPICS = 5
GROUPS_WITH_CARDS = 8
TABLED_TOPICS = 10  # where the topics are the columns
# The share in a smaller group would set the scale of a line or of the colours by chance.
FEWEST_TEXTS, LEAST_SHARE_OF_MEDIAN = 10, 0.1
LINES_OF_ONE_SERIES, LINES_OF_EACH_SERIES = 12, 6

Result = Mapping[str, Any]


def print_themes(result: Result) -> None:
    """Every topic of a single group, or else each group's leading ones and those that stand out."""
    console, groups = make_console(), result["groups"]
    for group in groups:
        table = make_table(
            "id", "topic", "texts", "share", "95% interval", "", "typical clause", right=("id", "texts", "share")
        )
        leading = _leading(group)[:LEADING_TOPICS] if groups[1:] else _held(group)
        for each in (each for each in group["topics"] if each in leading or _is_notable(each)):
            figures = f"{each['texts']:,}", f"{each['share']:.1%}", f"{each['low']:.1%} to {each['high']:.1%}"
            remark = f"{each['clarity']}: {_remark(each, group)}" if _is_notable(each) else ""
            table.add_row(*map(as_read, (str(each["id"]), name_of(each), *figures, remark, each["example"] or "")))
        console.print(plain(f"{group['name']}: {group['texts']:,} texts"), style="bold")
        console.print(table, "")
    if note := _smallness(groups):
        console.print(note)


def _is_notable(topic: Result) -> bool:
    """Whether it clearly or likely moved since the period before, or is commoner than in the other groups."""
    return topic["clarity"] in NOTABLE and ("before" in topic or topic["share"] > topic["elsewhere"])


def _is_marked(topic: Result) -> bool:
    return bool(topic.get("jump") or topic.get("stands_out"))


def _remark(topic: Result, group: Result) -> str:
    other = share_and_count(topic["other_texts"], group["other"]["texts"])
    if "before" in topic:
        return f"{'up' if topic['share'] > topic['before'] else 'down'} from {other}"
    return f"against {other} elsewhere"


def _smallness(groups: Sequence[Result]) -> str:
    """For a typical group, and what it is compared with."""
    sizes = [(group["texts"], group["other"]["texts"]) for group in groups if group["other"]]
    return smallness_note(*median_low(sizes), len(groups[0]["topics"]), are_typical=True) if sizes else ""


def theme_rows(result: Result) -> Iterator[list[Any]]:
    """A row for each concept of each group. It ends with the figures of the concept's topic."""
    fields = ["id", "name", "name_score", "doubtful", "texts", "share", "low", "high", "example"]
    of_topic = ["id", "name", "texts", "share"]
    yield [
        "group",
        "group_texts",
        *fields,
        *(f"topic_{field}" for field in of_topic),
        *(f"by_{name}" for name in result["by"]),
    ]
    for group in result["groups"]:
        topics, values = {topic["id"]: topic for topic in group["topics"]}, group["values"][: len(result["by"])]
        for each in group["concepts"]:
            own = [*(each[field] for field in fields), *(topics[each["topic"]][field] for field in of_topic)]
            yield [group["name"], group["texts"], *own, *values]


def _held(group: Result) -> list[Result]:
    return [topic for topic in group["topics"] if topic["texts"]]


def _leading(group: Result) -> list[Result]:
    """Bare praise and blame say nothing of what a group is about."""
    return [topic for topic in _held(group) if topic["name"] != VERDICT_TOPIC]


def _split(topics: Sequence[Result], shown: set[int]) -> dict[str, list[Result]]:
    return {
        "shown": [topic for topic in topics if topic["id"] in shown],
        "rest": [topic for topic in topics if topic["id"] not in shown],
    }


def _least_texts(groups: Sequence[Result]) -> float:
    return max(FEWEST_TEXTS, LEAST_SHARE_OF_MEDIAN * median(group["texts"] for group in groups))


def _card(group: Result, is_alone: bool) -> dict[str, Any]:
    def row(topic: Result) -> dict[str, Any]:
        own = [concept for concept in group["concepts"] if concept["topic"] == topic["id"] and concept["texts"]]
        sides = [
            (each["name"].removeprefix(f"{topic['name']}: "), each["texts"])
            for each in own
            if each["name"] != topic["name"]
        ]
        remark = _remark(topic, group) if _is_notable(topic) else ""
        return {**topic, "sides": sides[:3] if is_alone else [], "remark": remark}

    held = _held(group)
    apart = sorted(filter(_is_marked, held), key=lambda topic: topic["elsewhere"] - topic["share"])
    shown = held if is_alone else _leading(group)[:LEADING_TOPICS] + list(filter(_is_notable, held))
    return {**group, "apart": apart, "rows": _split(list(map(row, held)), {topic["id"] for topic in shown})}


def _table(groups: Sequence[Result], names: Sequence[str]) -> dict[str, Any]:
    """Few groups are the columns. Many are the rows, and their topics then come in blocks that fit a sheet."""
    least, totals = _least_texts(groups), Counter[int]()
    rows = []
    for group, name in zip(groups, names, strict=True):
        totals.update({topic["id"]: topic["texts"] for topic in group["topics"]})
        cells = {topic["id"]: topic | {"is_marked": _is_marked(topic)} for topic in group["topics"]}
        rows.append({"name": name, "texts": group["texts"], "is_small": group["texts"] < least, "cells": cells})
    has_groups_as_rows = len(groups) > GROUPS_WITH_CARDS
    ranked = [topic for topic, count in totals.most_common() if count]
    marked = {topic["id"] for group in groups for topic in group["topics"] if _is_marked(topic)}
    shown = marked.union(ranked[:TABLED_TOPICS] if has_groups_as_rows else ranked)
    shares = (cell["share"] for row in rows if not row["is_small"] for cell in row["cells"].values())
    return {
        "groups": rows,
        "topics": _split([rows[0]["cells"][topic] for topic in ranked], shown),
        "has_groups_as_rows": has_groups_as_rows,
        "highest": max(shares, default=0) or 1,
    }


def _periods_by_series(result: Result) -> dict[str, list[Result]]:
    """By the name of each of the `wholes`. Each group gets the name of its `period`."""
    series = defaultdict(list)
    for group in result["groups"]:
        values = list(group["values"])
        period = values.pop(result["time_column"])
        series[values[0] if values else "all"].append(group | {"period": period})
    return series


def _drawn(periods: Sequence[Result]) -> list[Result]:
    """Those of one series that have enough texts or take part in a change, in order."""
    least, changed = _least_texts(periods), set()
    for group in periods:
        if any(map(_is_notable, group["topics"])):
            changed |= {group["period"], group["other"]["period"]}
    dated = sorted((group for group in periods if kind_of_period(group["period"])), key=lambda group: group["period"])
    return [group for group in dated if group["texts"] >= least or group["period"] in changed]


def _time_axis(series: Iterable[Sequence[Result]]) -> dict[str, float]:
    """The place of each period that is drawn, in order and from 0 to 1."""
    periods = sorted({group["period"] for own in series for group in _drawn(own)})
    days = {period: first_day(period).toordinal() for period in periods}
    first, last = min(days.values(), default=0), max(days.values(), default=0)
    return {period: (day - first) / (last - first or 1) for period, day in days.items()}


def _lines(whole: Result, periods: Sequence[Result], axis: Mapping[str, float], count: int) -> dict[str, list[Result]]:
    """For each topic of one series. Its `count` commonest are shown, and any that moved or stands out."""
    points = defaultdict(list)
    for group in _drawn(periods):
        for topic in group["topics"]:
            points[topic["id"]].append(topic | {"x": axis[group["period"]]})
    lines = [{**topic, "points": points[topic["id"]]} for topic in _held(whole) if points[topic["id"]]]
    notable = [line for line in lines if _is_marked(line) or any(map(_is_notable, line["points"]))]
    return _split(lines, {topic["id"] for topic in _leading(whole)[:count] + notable})


def _moves(periods: Sequence[Result]) -> Iterator[dict[str, Any]]:
    """What clearly or likely changed in one series. A fall is quoted from the period that still had the topic."""
    by_period = {group["period"]: group for group in periods}
    for group in periods:
        for topic in filter(_is_notable, group["topics"]):
            before, has_risen = by_period[group["other"]["period"]], topic["share"] > topic["before"]
            [earlier] = (each for each in before["topics"] if each["id"] == topic["id"])
            yield topic | {
                "when": group["values"],
                "has_risen": has_risen,
                "size": abs(topic["share"] - topic["before"]) * group["texts"],
                "from": share_and_count(earlier["texts"], before["texts"]),
                "to": share_and_count(topic["texts"], group["texts"]),
                "passage": (topic if has_risen else earlier)["passage"],
            }


def themes_page(result: Result, title: str) -> str:
    groups, has_time = result.get("wholes", result["groups"]), "every" in result
    by_size = sorted(groups, key=lambda group: -group["texts"])
    cards = [_card(group, is_alone=len(groups) == 1 and not has_time) for group in by_size]
    series = _periods_by_series(result) if has_time else {}
    axis = _time_axis(series.values())
    moves: list[Result] = []
    for rank, card in enumerate(cards):
        periods = series.get(card["name"], [])
        own_moves = list(_moves(periods))
        moves += own_moves
        card["is_shown"] = rank < GROUPS_WITH_CARDS or any(map(_is_marked, card["apart"] + own_moves))
        if periods:
            card["lines"] = _lines(card, periods, axis, LINES_OF_EACH_SERIES if groups[1:] else LINES_OF_ONE_SERIES)
            card["table"] = _table(periods, [group["period"] for group in periods])
    return render_counts(
        "themes.html.jinja",
        title=title,
        result=result,
        total=sum(group["texts"] for group in groups),
        cards=cards,
        highest=max((topic["high"] for card in cards for topic in _held(card)), default=1),
        table=_table(groups, [group["name"] for group in groups]) if groups[1:] else None,
        table_columns=TABLED_TOPICS,
        has_many=len(groups) > GROUPS_WITH_CARDS,
        periods=list(axis),
        moves=sorted(moves, key=lambda move: (not move["has_risen"], -move["size"])),
        pairs=sum(bool(group["other"]) for group in result["groups"]),
        smallness=_smallness(result["groups"]),
    )
