"""The results of `themes` and `compare`: for a terminal, as the rows of a CSV file, and as a page with plots."""

from collections.abc import Iterator, Mapping
from typing import Any

from .markup import name_of, read_asset, render
from .terminal import make_console, make_table, plain

SHOWN_CHANGES = 6
PLOTTED_GROUPS = 36

Result = Mapping[str, Any]


def print_themes(result: Result) -> None:
    console = make_console()
    for group in result["groups"]:
        table = make_table(
            "id", "concept", "texts", "share", "95% interval", "typical clause", right=("id", "texts", "share")
        )
        for each in group["concepts"]:
            if each["texts"]:
                figures = f"{each['texts']:,}", f"{each['share']:.1%}", f"{each['low']:.1%} to {each['high']:.1%}"
                table.add_row(*map(plain, (str(each["id"]), name_of(each), *figures, each["example"] or "")))
        console.print(plain(f"{group['name']}: {group['texts']:,} texts"), style="bold")
        console.print(table, "")


def theme_rows(result: Result) -> Iterator[list[Any]]:
    fields = ["id", "name", "name_score", "doubtful", "texts", "share", "low", "high", "example"]
    yield ["group", "group_texts", *fields]
    for group in result["groups"]:
        yield from ([group["name"], group["texts"], *(each[field] for field in fields)] for each in group["concepts"])


def themes_page(result: Result, title: str) -> str:
    by_concept: dict[int, list[dict[str, Any]]] = {}
    groups = result["groups"][-PLOTTED_GROUPS:]
    for group in groups:
        for each in group["concepts"]:
            by_concept.setdefault(each["id"], []).append({**each, "group": group["name"]})
    concepts = sorted(by_concept.values(), key=lambda found: -sum(each["texts"] for each in found))
    highest = max(each["high"] for found in concepts for each in found)
    total = sum(group["texts"] for group in result["groups"])
    return _page(
        "themes.html.jinja",
        title,
        concepts=concepts,
        highest=highest,
        total=total,
        groups=result["groups"],
        shown=groups,
    )


def _amount(value: float, is_regression: bool) -> str:
    return f"{value:,.4g}" if is_regression else f"{value:.1%}"


def _is_clear(concept: Result) -> bool:
    return concept["low"] > 0 or concept["high"] < 0


def _heading(account: Result, is_regression: bool) -> str:
    before, after = (_amount(account[side], is_regression) for side in ("before", "after"))
    return f"from {before} to {after}" + ("" if is_regression else " of texts")


def print_changes(result: Result, is_regression: bool) -> None:
    console = make_console()
    for account in result["labels"]:
        table = make_table("change", "95% interval", "id", "concept", "", right=("change", "id"))
        for each in account["concepts"][:SHOWN_CHANGES]:
            figures = f"{each['change']:+.3f}", f"{each['low']:+.3f} to {each['high']:+.3f}", str(each["id"])
            table.add_row(*map(plain, (*figures, name_of(each), "" if _is_clear(each) else "could be chance")))
        if rest := account["concepts"][SHOWN_CHANGES:]:
            table.add_row(f"{sum(each['change'] for each in rest):+.3f}", "", "", f"{len(rest)} more")
        table.add_row(f"{account['change']:+.3f}", "", "", "in all")
        console.print(plain(f"{account['label']}: {_heading(account, is_regression)}"), style="bold")
        console.print(table, "")
    uncovered = result["uncovered"]
    console.print(
        f"No concept covers {uncovered['after']:.1%} of the new text, against {uncovered['before']:.1%} before."
    )
    table = make_table("before", "after", "rising phrases in it, by texts", right=("before", "after"))
    for each in uncovered["phrases"]:
        table.add_row(f"{each['before']:,}", f"{each['after']:,}", plain(each["phrase"]))
    if table.rows:
        console.print(table)


def change_rows(result: Result) -> Iterator[list[Any]]:
    fields = ["id", "name", "name_score", "doubtful", "change", "low", "high"]
    yield ["label", "label_before", "label_after", "label_change", *fields]
    for account in result["labels"]:
        whole = [account[field] for field in ("label", "before", "after", "change")]
        yield from ([*whole, *(each[field] for field in fields)] for each in account["concepts"])


def changes_page(result: Result, is_regression: bool, title: str) -> str:
    accounts = [
        {
            **account,
            "heading": _heading(account, is_regression),
            "leading": [{**each, "is_clear": _is_clear(each)} for each in account["concepts"][:SHOWN_CHANGES]],
            "rest": [each["change"] for each in account["concepts"][SHOWN_CHANGES:]],
        }
        for account in sorted(result["labels"], key=lambda account: -abs(account["change"]))
    ]
    ends = [abs(each[end]) for account in accounts for each in account["leading"] for end in ("low", "high")]
    return _page(
        "changes.html.jinja", title, result=result, accounts=accounts, reach=max(ends) or 1, regression=is_regression
    )


def _page(template: str, title: str, **values: Any) -> str:
    css = read_asset("explanation.css") + read_asset("report.css") + read_asset("counts.css")
    return render(template, title=title, css=css, **values)
