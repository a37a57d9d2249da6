"""What the pages and the notebook view share: their templates, and the highlighting of words."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..inference.words import ENTITY, decoded
from ..models.configuration_concept import MENTIONED, shown_name

FAINTEST_WORD = 0.05  # as a share of the strongest word's effect; marking every word would mark nothing
FEWEST_ACCOUNTS = 6
LEADING_CONCEPTS = 6


class Mark(NamedTuple):
    """A highlighted stretch of a text. `effect` is negative where it speaks against the label."""

    start: int
    end: int
    effect: float
    concept: int
    name: str


def read_asset(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"signed": signed, "percent": percent, "number": "{:,}".format, "pieces": passage_pieces}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def signed(value: float, scale: float) -> str:
    """`value` with its sign, and with enough decimals to compare numbers of about the size of `scale`."""
    decimals = next((decimals for decimals in (0, 2, 3, 4, 5, 6) if scale >= 30 / 10**decimals), 2)
    return f"{value:+z,.{decimals}f}".replace("-", "−")


def percent(share: float) -> str:
    """With a decimal only where the share is small."""
    return f"{share:.{1 if 0 < share < 0.0995 else 0}%}"


def _decoded_offset(text: str, offset: int) -> int:
    """Where a place in `text` lies once each HTML entity is shown as its character."""
    entities = (entity for entity in ENTITY.finditer(text) if entity.start() < offset)
    return offset - sum(min(entity.end(), offset) - entity.start() - 1 for entity in entities)


def passage_pieces(passage: Mapping[str, Any]) -> tuple[str, str, str]:
    """What stands before its clause, the clause, and what follows, as a reader should see them."""
    text = decoded(passage["text"])
    start, end = (_decoded_offset(passage["text"], passage[edge]) for edge in ("start", "end"))
    return text[:start], text[start:end], text[end:]


def name_of(concept: Mapping[str, Any]) -> str:
    """The name of one of an explanation's concepts, with a warning if it is doubtful."""
    return shown_name(concept["name"], concept.get("name_score"))


def texts_of(explanation: Mapping[str, Any]) -> dict[str, str]:
    return {field: explanation[field] for field in ("text", "text_pair") if field in explanation}


def has_no_label(explanation: Mapping[str, Any]) -> bool:
    """Whether it is from a model of topics alone."""
    return "concepts" in explanation and "label" not in explanation


def accounts_of(explanation: Mapping[str, Any], also: Collection[str] = ()) -> list[Mapping[str, Any]]:
    """The parts of an explanation that each add up to one label's score.

    Of many labels, these are the predicted ones, those in `also` and the likeliest few, likeliest first.
    """
    if has_no_label(explanation):  # a topic then counts as much as it is active
        concepts = [concept | {"contribution": concept["activation"]} for concept in explanation["concepts"]]
        return [{"label": MENTIONED, "score": 0.0, "baseline": 0.0, "concepts": concepts}]
    if "explanations" not in explanation:
        return [explanation]
    wanted = {*explanation["labels"], *also}
    ranked = sorted(explanation["explanations"], key=lambda account: -account["score"])
    return [account for rank, account in enumerate(ranked) if rank < FEWEST_ACCOUNTS or account["label"] in wanted]


def split_at_marks(text: str, marks: Iterable[Mark]) -> list[tuple[str, Mark | None]]:
    """`text` in pieces. A word goes to the concept it moves most, and a concept's neighbouring words are joined."""
    strongest = {mark.start: mark for mark in sorted(marks, key=lambda mark: abs(mark.effect))}
    floor = FAINTEST_WORD * max((abs(mark.effect) for mark in strongest.values()), default=0)
    runs: list[Mark] = []
    for mark in sorted(mark for mark in strongest.values() if abs(mark.effect) > floor):
        if runs and runs[-1].concept == mark.concept and not text[runs[-1].end : mark.start].strip(" "):
            runs[-1] = runs[-1]._replace(end=mark.end)
        else:
            runs.append(mark)
    pieces: list[tuple[str, Mark | None]] = []
    position = 0
    for run in runs:
        pieces += [(text[position : run.start], None), (text[run.start : run.end], run)]
        position = run.end
    return [*pieces, (text[position:], None)]


def render_counts(template: str, **values: Any) -> str:
    """A self-contained page with no script."""
    css = read_asset("explanation.css") + read_asset("report.css") + read_asset("counts.css")
    return render(template, css=css, **values)
