"""The result of `themes`: for a terminal, as the rows of a CSV file, and as a page."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from ..data.periods import first_day, kind_of_period
from ..models.configuration_concept import VERDICT_TOPIC
from .markup import name_of, render_counts
from .terminal import make_console, make_table, plain

LEADING_TOPICS = 5
GROUPS_WITH_CARDS = 8
TABLED_GROUPS = 200
TABLED_TOPICS = 10  # where the topics are the columns
SHOWN_JUMPS = 6
LEAST_PERIOD = 0.1  # of the median period's texts; the share in a smaller one would set the scale of a line by chance
LINES_OF_ONE_SERIES, LINES_OF_EACH_SERIES = 12, 6

Result = Mapping[str, Any]


def print_themes(result: Result) -> None:
    """Every topic of a single group, or else each group's leading ones."""
    console, groups = make_console(), result["groups"]
    for group in groups:
        table = make_table(
            "id", "topic", "texts", "share", "95% interval", "", "typical clause", right=("id", "texts", "share")
        )
        leading = _leading(group, LEADING_TOPICS if len(groups) > 1 else len(group["topics"]))
        for each in (each for each in group["topics"] if each in leading or _remark(each) or not groups[1:]):
            figures = f"{each['texts']:,}", f"{each['share']:.1%}", f"{each['low']:.1%} to {each['high']:.1%}"
            if each["texts"]:
                table.add_row(
                    *map(plain, (str(each["id"]), name_of(each), *figures, _remark(each), each["example"] or ""))
                )
        console.print(plain(f"{group['name']}: {group['texts']:,} texts"), style="bold")
        console.print(table, "")


def _remark(topic: Result) -> str:
    if topic.get("jump"):
        return f"{'up' if topic['jump'] > 0 else 'down'} from {topic['before']:.1%}"
    return f"{topic['elsewhere']:.1%} elsewhere" if topic.get("stands_out") else ""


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


def _leading(group: Result, count: int) -> list[Result]:
    """Bare praise and blame say nothing of what a group is about."""
    return [topic for topic in group["topics"] if topic["texts"] and topic["name"] != VERDICT_TOPIC][:count]


def _card(group: Result, is_alone: bool) -> dict[str, Any]:
    def with_sides(topic: Result) -> dict[str, Any]:
        own = [concept for concept in group["concepts"] if concept["topic"] == topic["id"] and concept["texts"]]
        sides = [
            (each["name"].removeprefix(f"{topic['name']}: "), each["texts"])
            for each in own
            if each["name"] != topic["name"]
        ]
        return {**topic, "sides": sides[:3] if is_alone else []}

    apart = sorted((t for t in group["topics"] if t.get("stands_out")), key=lambda t: t["elsewhere"] - t["share"])
    shown = [topic for topic in group["topics"] if topic["texts"]] if is_alone else _leading(group, LEADING_TOPICS)
    return {**group, "apart": apart[:3], "shown": list(map(with_sides, shown))}


def _table(groups: Sequence[Result]) -> dict[str, Any]:
    """Few groups are the columns, and many are the rows."""
    largest = heapq.nlargest(TABLED_GROUPS, range(len(groups)), key=lambda at: groups[at]["texts"])
    shown, totals = [groups[at] for at in sorted(largest)], Counter[int]()
    for group in groups:
        totals.update({topic["id"]: topic["texts"] for topic in group["topics"]})
    has_groups_as_rows = len(groups) > GROUPS_WITH_CARDS
    topics = [topic for topic, count in totals.most_common(TABLED_TOPICS if has_groups_as_rows else None) if count]
    cells = [list(map({each["id"]: each for each in group["topics"]}.__getitem__, topics)) for group in shown]
    return {
        "groups": shown,
        "left_out": len(groups) - len(shown),
        "has_groups_as_rows": has_groups_as_rows,
        "cells": cells,  # by group and topic
        "highest": max((each["share"] for row in cells for each in row), default=0) or 1,
    }


def _series_of(group: Result, time_column: int) -> list[str]:
    return [value for at, value in enumerate(group["values"]) if at != time_column] or ["all"]


def _lines(result: Result, whole: Result, count: int) -> list[dict[str, Any]]:
    """For the topics of one series that jumped, and for its commonest. Each point's `x` is from 0 to 1."""
    time = result["time_column"]
    dated = sorted(
        (group for group in result["groups"] if kind_of_period(group["values"][time])), key=lambda g: g["values"][time]
    )
    days = {group["name"]: first_day(group["values"][time]).toordinal() for group in dated}
    first, span = min(days.values(), default=0), max(days.values(), default=0) - min(days.values(), default=0)
    points: dict[int, list[dict[str, Any]]] = defaultdict(list)
    own = [group for group in dated if _series_of(group, time) == whole["values"]]
    least = LEAST_PERIOD * median([group["texts"] for group in own] or [0])
    for group in (group for group in own if group["texts"] >= least):
        place = {
            "x": (days[group["name"]] - first) / (span or 1),
            "period": group["values"][time],
            "of": group["texts"],
        }
        for topic in group["topics"]:
            points[topic["id"]].append(topic | place)
    topics = [topic for topic in _leading(whole, len(whole["topics"])) if points[topic["id"]]]
    chosen = sorted(topics, key=lambda topic: not any(point["jump"] for point in points[topic["id"]]))[:count]
    ends = [dated[at]["values"][time] for at in (0, -1)] if dated else []
    return [{**topic, "points": points[topic["id"]], "ends": ends} for topic in topics if topic in chosen]


def themes_page(result: Result, title: str) -> str:
    groups, has_time = result.get("wholes", result["groups"]), "every" in result
    largest = heapq.nlargest(GROUPS_WITH_CARDS, groups, key=lambda group: group["texts"])
    cards = [_card(group, is_alone=len(groups) == 1 and not has_time) for group in largest]
    jumps = []
    if has_time:
        for card, group in zip(cards, largest, strict=True):
            card["lines"] = _lines(result, group, LINES_OF_EACH_SERIES if groups[1:] else LINES_OF_ONE_SERIES)
        every_jump = (
            topic | {"group": group} for group in result["groups"] for topic in group["topics"] if topic["jump"]
        )
        jumps = sorted(
            every_jump, key=lambda each: (-each["jump"], -abs(each["share"] - each["before"]) * each["group"]["texts"])
        )
    tabled = groups if groups[1:] else result["groups"]
    return render_counts(
        "themes.html.jinja",
        title=title,
        result=result,
        total=sum(group["texts"] for group in groups),
        group_count=len(groups),
        cards=cards,
        highest=max((topic["high"] for card in cards for topic in card["shown"]), default=1),
        table=_table(tabled) if tabled[1:] else None,
        jumps=jumps[:SHOWN_JUMPS],
        more_jumps=len(jumps[SHOWN_JUMPS:]),
    )
