"""The result of `compare`: for a terminal, as the rows of a CSV file, and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..analysis.statistics import CLEAR, NOTABLE
from .evidence import share_and_count, smallness_note
from .markup import name_of, percent, render_counts, signed
from .terminal import as_read, make_console, make_table, plain

FEWEST_CHANGES = 5
LARGEST_REST = 0.25  # of a difference may lie in the rows that have to be opened
SHOWN_LABELS = 12

Result = Mapping[str, Any]


def _shown_count(changes: Sequence[Result], adds_up: bool) -> int:
    """How many of the largest are shown: down to the last that stands out, and until the rest add up to little."""
    amounts = [each["change"] for each in changes]
    standing_out = [rank + 1 for rank, each in enumerate(changes) if each["clarity"] in NOTABLE]
    count = max([FEWEST_CHANGES, *standing_out])
    # Where rises and falls cancel, the largest of them is the measure.
    difference = max(map(abs, [sum(amounts), *amounts]))
    while adds_up and abs(sum(amounts[count:])) > LARGEST_REST * difference:
        count += 1
    return count


def _account(changes: Sequence[Result], adds_up: bool, is_of_shares: bool = True) -> dict[str, Any]:
    """`changes` has the largest first."""
    count, reach = _shown_count(changes, adds_up), max((abs(each["change"]) for each in changes), default=0) or 1

    def amount(change: float) -> str:
        return f"{100 * change:+z.1f} points".replace("-", "−") if is_of_shares else signed(change, reach)

    rows = [{**each, "amount": amount(each["change"])} for each in changes]
    rest_amount = amount(sum(each["change"] for each in changes[count:])) if adds_up else ""
    return {"leading": rows[:count], "rest": rows[count:], "rest_amount": rest_amount, "reach": reach}


def _figures(result: Result, change: Result) -> dict[str, str]:
    return {side: share_and_count(change["texts"][side], total) for side, total in result["texts"].items()}


def _in_each(result: Result, figures: Mapping[str, str]) -> list[str]:
    """The sets go by their names, since they need not be times."""
    return [f"{figures[side]} in {name}" for side, name in result["names"].items()]


def _label_accounts(result: Result) -> list[dict[str, Any]]:
    """The label that rose most comes first, and then those that moved most. Its causes add up to its change."""
    held, accounts = {concept["id"]: concept for concept in result["concepts"]}, []
    by_rise = sorted(result["labels"], key=lambda label: label["before"] - label["after"])
    for label in by_rise[:1] + sorted(by_rise[1:], key=lambda label: -abs(label["after"] - label["before"])):
        if result["is_regression"]:
            concepts = [held[each["id"]] | {"change": each["change"]} for each in label["concepts"]]
            means = {side: f"{label[side]:,.4g}" for side in result["names"]}
            heading = {"label": label["label"], "figures": _in_each(result, means), "clarity": None}
            accounts.append(heading | _account(concepts, adds_up=True, is_of_shares=False))
        elif label["causes"]:
            figures = _in_each(result, _figures(result, label))
            heading = {"label": label["label"], "figures": figures, "clarity": label["clarity"]}
            accounts.append(heading | _account(label["causes"], adds_up=True))
    return accounts


def _split_labels(accounts: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The first few and any that changed clearly; and the rest."""
    rest = [account for account in accounts[SHOWN_LABELS:] if account["clarity"] != CLEAR]
    return [account for account in accounts if account not in rest], rest


def _smallness(result: Result) -> str:
    return smallness_note(result["texts"]["after"], result["texts"]["before"], len(result["topics"]))


def _uncovered_shares(result: Result) -> list[str]:
    return _in_each(result, {side: percent(result["uncovered"][side]) for side in result["names"]})


def print_changes(result: Result) -> None:
    console, names = make_console(), list(result["names"].values())
    shown, _ = _split_labels(_label_accounts(result))
    for account in shown:
        remark = f" ({account['clarity']})" if account["clarity"] else ""
        _print_account(result, f"{account['label']}: {', '.join(account['figures'])}{remark}", account)
    _print_account(result, "Topics, whatever is said of them", _account(result["topics"], adds_up=False))
    if note := _smallness(result):
        console.print(note)
    console.print(plain(f"No concept covers this share of the words: {', '.join(_uncovered_shares(result))}."))
    table = make_table(*names, "new subject", "such as", right=names)
    for each in result["uncovered"]["clusters"]:
        table.add_row(*map(as_read, (*_figures(result, each).values(), each["name"], each["examples"][0]["text"])))
    if table.rows:
        console.print(table)


def _print_account(result: Result, heading: str, account: Result) -> None:
    sides = [f"{name}\n{result['texts'][side]:,} texts" for side, name in result["names"].items()]
    console, figures = make_console(), ("change", *sides)
    table = make_table(*figures, "", "", "such as", right=figures)
    for each in account["leading"]:
        examples = each["examples"]["after"] + each["examples"]["before"]
        quotes = [example["text"][example["start"] : example["end"]] for example in examples[:1]]
        remark = each["clarity"] if any(each["texts"].values()) else ""
        shares = (f"{percent(each[side])} ({texts:,})" for side, texts in each["texts"].items())
        table.add_row(*map(as_read, (each["amount"], *shares, name_of(each), remark, *quotes)))
    if account["rest"]:
        table.add_row(account["rest_amount"], "", "", f"{len(account['rest'])} more")
    console.print(plain(heading), style="bold")
    console.print(table, "")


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
    labels, more_labels = _split_labels(_label_accounts(result))
    topics = _account(result["topics"], adds_up=False)
    largest_change = max(account["reach"] for account in [topics, *labels, *more_labels])
    return render_counts(
        "changes.html.jinja",
        title="{after} compared with {before}".format_map(result["names"]),
        result=result,
        labels=labels,
        more_labels=more_labels,
        topics=topics,
        moved_topics={topic["id"]: topic for topic in result["topics"] if topic["clarity"] in NOTABLE},
        shared_reach=None if result["is_regression"] else largest_change,
        in_each=lambda change: _in_each(result, _figures(result, change)),
        smallness=_smallness(result),
        uncovered_shares=_uncovered_shares(result),
    )
