"""One explanation as an HTML fragment for a notebook."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from .highlights import describe, is_highlight
from .markup import (
    LEADING_CONCEPTS,
    Mark,
    accounts_of,
    has_no_label,
    name_of,
    read_asset,
    render,
    split_at_marks,
    texts_of,
)


def render_explanation(explanation: Mapping[str, Any]) -> str:
    """A self-contained fragment with no script. It takes its text colour from the notebook, light or dark."""
    if is_highlight(explanation):
        return render("highlights.html.jinja", css=read_asset("explanation.css"), shown=[describe(explanation)])
    accounts = accounts_of(explanation)
    # An explanation does not name its task, but only in regression is the sum itself the score.
    regression = "scores" not in explanation or (
        "explanations" in explanation
        and all(math.isclose(sum(_amounts(account)), account["score"], abs_tol=1e-6) for account in accounts)
    )
    return render(
        "notebook.html.jinja",
        css=read_asset("explanation.css"),
        regression=regression,
        topics=explanation["concepts"] if has_no_label(explanation) else None,
        predicted=explanation.get("labels"),
        left_out=len(explanation.get("explanations", accounts)) - len(accounts),
        accounts=[
            {
                "label": account["label"],
                "score": account["score"],
                "texts": [
                    split_at_marks(text, _marks(account, field)) for field, text in texts_of(explanation).items()
                ],
                **_waterfall(account),
            }
            for account in accounts
        ],
    )


def _amounts(account: Mapping[str, Any]) -> list[float]:
    return [account["baseline"], *(concept["contribution"] for concept in account["concepts"])]


def _marks(account: Mapping[str, Any], field: str) -> list[Mark]:
    return [
        Mark(
            span["start"],
            span["end"],
            concept["contribution"] * span["weight"] / concept["activation"],
            concept["id"],
            name_of(concept),
        )
        for concept in account["concepts"]
        for span in concept["spans"]
        if span.get("field", "text") == field
    ]


def _waterfall(account: Mapping[str, Any]) -> dict[str, Any]:
    """Bars that each start where the last one ended, and a final one for their total."""
    steps = [("Starting point", None, account["baseline"])]
    steps += [(name_of(concept), concept["id"], concept["contribution"]) for concept in account["concepts"]]
    rest = steps[1 + LEADING_CONCEPTS :] if len(steps) > 2 + LEADING_CONCEPTS else []
    if rest:
        steps[1 + LEADING_CONCEPTS :] = [(f"{len(rest)} other concepts", None, sum(step[2] for step in rest))]
    edges = list(accumulate((amount for _, _, amount in steps), initial=0.0))
    low, extent = min(edges), (max(edges) - min(edges)) or 1
    bars = [
        {
            "name": name,
            "concept": concept,
            "amount": amount,
            "left": 100 * (min(start, start + amount) - low) / extent,
            "width": 100 * abs(amount) / extent,
        }
        for (name, concept, amount), start in zip([*steps, ("Total", None, edges[-1])], [*edges[:-1], 0], strict=True)
    ]
    return {"bars": bars, "rest": rest, "zero": -100 * low / extent, "extent": extent}
