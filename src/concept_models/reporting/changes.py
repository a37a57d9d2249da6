"""The result of `compare`: for a terminal, as the rows of a CSV file, and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .markup import name_of, render_counts
from .terminal import make_console, make_table, plain

SHOWN_CHANGES = 5
SHOWN_LABELS = 12

Result = Mapping[str, Any]


def _is_clear(change: Result) -> bool:
    return change["low"] > 0 or change["high"] < 0


def _account(heading: str, changes: Sequence[Result], is_of_shares: bool = True) -> dict[str, Any]:
    """Those that could be chance come last, whatever their size."""
    ranked = sorted(changes, key=lambda change: not _is_clear(change))
    leading = [{**each, "is_clear": _is_clear(each)} for each in ranked[:SHOWN_CHANGES]]
    ends = [abs(each[end]) for each in leading for end in ("low", "high")]
    rest = [each["change"] for each in ranked[SHOWN_CHANGES:]]
    return {
        "heading": heading,
        "leading": leading,
        "rest": rest,
        "reach": max(ends, default=0) or 1,
        "is_of_shares": is_of_shares,
    }


def _label_accounts(result: Result) -> list[dict[str, Any]]:
    """The label that rose most comes first. Its causes add up to its change."""
    topics, accounts = {topic["id"]: topic for topic in result["topics"]}, []
    for label in sorted(result["labels"], key=lambda label: label["before"] - label["after"]):
        name, before, after = label["label"], label["before"], label["after"]
        if result["is_regression"]:
            no_examples: dict[str, Any] = {"examples": {"before": [], "after": []}}
            concepts = [
                each | {"examples": topics.get(each["topic"], no_examples)["examples"]} for each in label["concepts"]
            ]
            accounts.append(_account(f"{name}: from {before:,.4g} to {after:,.4g}", concepts, is_of_shares=False))
        elif label["causes"]:
            accounts.append(_account(f"{name}: from {before:.1%} to {after:.1%} of texts", label["causes"]))
    return accounts


def print_changes(result: Result) -> None:
    console, uncovered = make_console(), result["uncovered"]
    for account in [
        *_label_accounts(result)[:SHOWN_LABELS],
        _account("Topics, whatever is said of them", result["topics"]),
    ]:
        shown = (lambda change: f"{100 * change:+.1f}") if account["is_of_shares"] else "{:+.3f}".format
        figures = ("points" if account["is_of_shares"] else "adds", "before", "after")
        table = make_table(*figures, "", "", "a later text", right=figures)
        for each in account["leading"]:
            quotes = [example["text"][example["start"] : example["end"]] for example in each["examples"]["after"][:1]]
            note = "" if each["is_clear"] else "could be chance"
            shares = f"{each['before']:.1%}", f"{each['after']:.1%}"
            table.add_row(*map(plain, (shown(each["change"]), *shares, name_of(each), note, *quotes)))
        if account["rest"]:
            table.add_row(shown(sum(account["rest"])), "", "", f"{len(account['rest'])} more")
        console.print(plain(account["heading"]), style="bold")
        console.print(table, "")
    console.print(
        f"No concept covers {uncovered['after']:.1%} of the new text, against {uncovered['before']:.1%} before."
    )
    table = make_table("before", "after", "new in it, by texts", "a later text", right=("before", "after"))
    for each in uncovered["clusters"]:
        counts = (f"{count:,}" for count in each["texts"].values())
        table.add_row(*counts, plain(each["name"]), plain(each["examples"][0]["text"]))
    if table.rows:
        console.print(table)


def change_rows(result: Result) -> Iterator[list[Any]]:
    """A row for each concept of each label or, for a model without labels, for each topic."""
    fields = ["id", "name", "name_score", "doubtful", "change", "low", "high", "before", "after"]
    if not result["labels"]:
        yield from (fields, *([each[field] for field in fields] for each in result["topics"]))
        return
    yield ["label", "label_before", "label_after", "label_change", *fields]
    for account in result["labels"]:
        whole = [account[field] for field in ("label", "before", "after", "change")]
        yield from ([*whole, *(each[field] for field in fields)] for each in account["concepts"])


def changes_page(result: Result) -> str:
    labels = _label_accounts(result)
    if len(labels) > SHOWN_LABELS:  # those that rose most, and those that fell most
        labels = labels[: SHOWN_LABELS // 2] + labels[-SHOWN_LABELS // 2 :]
    title, topics = " to ".join(result["names"].values()), _account("Topics that moved", result["topics"])
    return render_counts("changes.html.jinja", title=title, result=result, labels=labels, topics=topics)
