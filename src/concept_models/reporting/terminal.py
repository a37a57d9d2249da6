"""Concepts and explanations for a terminal. Users' text is only ever printed as plain text."""

import re
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..concepts.editing import Moves
from ..inference.words import decoded
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.topic_list import ListedTopic, commonest_first, list_topics
from .highlights import heading, is_highlight, levels, marked_spans
from .markup import accounts_of, has_no_label, name_of
from .report import ConceptSummary, summarize_concepts

PLAIN_WIDTH = 120  # where there is no terminal to ask
SHOWN_CONCEPTS = 5
SHOWN_WORDS = 6
SHOWN_TOPIC_WORDS = 3
SHOWN_DISAGREEMENTS = 8
SHOWN_MOVES = 12
MARKED_SHARE = 0.3  # of a concept's strongest word in the text
TRACE_SHARE = 0.1  # of the largest contribution
SHADES = ".:+#@"
COLOURS = ("cyan", "magenta", "yellow", "green", "blue")
# Control characters could rewrite the screen. One for one, so that offsets hold.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> Text:
    return Text(_CONTROL.sub(" ", text))


def as_read(cell: str) -> Text:
    """For a table that quotes the data. An explanation shows its text as it was given."""
    return plain(decoded(cell))


def make_console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=PLAIN_WIDTH)


def make_table(*columns: str, right: Sequence[str] = ()) -> Table:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(plain(column), justify="right" if column in right else "left", overflow="fold")
    return table


def print_model(model: ConceptPreTrainedModel) -> None:
    """Its topics or, where each concept is its own topic, its concepts."""
    config = model.config
    if not (topics := list_topics(config)):
        return print_concepts(summarize_concepts(model), [config.id2label[at] for at in range(config.num_labels)])
    if not config.has_labels:
        return _print_counted(config, topics)
    figures, weights = ("topic", "score", "importance"), model.contribution_weights()[0]
    what_it_says = "share of texts, and #concept" if config.has_sides else "speaks for"
    table = make_table("topic", "name", *figures[1:], what_it_says, "words", right=figures)
    table.columns[-1].max_width, table.columns[-1].no_wrap, table.columns[-1].overflow = 22, True, "ellipsis"
    for topic in topics:
        score = "" if topic.name_score is None else f"{topic.name_score:.2f}"
        label = config.id2label[int(weights[:, topic.sides[0].concept].argmax())]
        says = topic.describe_sides(with_ids=True) if config.has_sides else label
        words = ", ".join(topic.words[:SHOWN_TOPIC_WORDS])
        table.add_row(*map(plain, (str(topic.id), topic.shown_name, score, f"{topic.importance:.0%}", says, words)))
    make_console().print(table)
    if categories := config.summary.get("categories"):
        _print_categories(categories, config.topic_names)


def _print_counted(config: ConceptHeadConfig, topics: Sequence[ListedTopic]) -> None:
    total = config.summary["settings"]["training_texts"]
    table = make_table("topic", "name", "score", "texts", "share", "words", right=("topic", "score", "texts", "share"))
    for topic in sorted(
        topics, key=lambda topic: (topic.id == config.other_topic, commonest_first(topic.sides[0].share))
    ):
        score, share = "" if topic.name_score is None else f"{topic.name_score:.2f}", topic.sides[0].share
        figures = (score, "", "") if share is None else (score, f"{round(share * total):,}", f"{share:.1%}")
        table.add_row(*map(plain, (str(topic.id), topic.shown_name, *figures, ", ".join(topic.words[:SHOWN_WORDS]))))
    make_console().print(table)
    if categories := config.summary.get("categories"):
        _print_categories(categories, config.topic_names)


def _print_categories(categories: Mapping[str, Any], topic_names: Sequence[str]) -> None:
    console, figures = make_console(), ("rows", "precision", "recall")
    if not categories["rows"]:
        return console.print("", "Too few rows have a category to keep some back, so your topics are unmeasured.")
    table = make_table(f"your topics, on {categories['rows']:,} rows held out", *figures, right=figures)
    for each in categories["topics"]:
        scores = ("n/a" if each[name] is None else f"{each[name]:.2f}" for name in figures[1:])
        table.add_row(plain(topic_names[each["topic"]]), f"{each['given']:,}", *scores)
    console.print("", table, sep="\n")


def print_concepts(concepts: Sequence[ConceptSummary], label_names: Sequence[str]) -> None:
    table = make_table(
        "id", "concept", "name score", "importance", "pushes", "words", right=("id", "name score", "importance")
    )
    for concept in sorted(concepts, key=lambda concept: -concept.importance):
        weight, label = max(zip(concept.weights, label_names, strict=True))
        push = f"{'towards' if weight > 0 else 'against'} {label}"
        cells = (
            str(concept.id),
            concept.shown_name,
            "unmeasured" if concept.name_score is None else f"{concept.name_score:.2f}",
            f"{concept.importance:.0%}",
            push,
            ", ".join(concept.words[:SHOWN_WORDS]),
        )
        table.add_row(*map(plain, cells))
    make_console().print(table)


def print_moves(moves: Moves) -> None:
    """What a correction changed."""
    count, console = sum(map(len, moves.moved.values())), make_console()
    console.print("", f"{count:,} of {moves.clauses:,} clauses have another topic now.", sep="\n")
    table = make_table("clauses", "from", "to", "such as", right=("clauses",))
    for (old, new), clauses in list(moves.moved.items())[:SHOWN_MOVES]:
        table.add_row(*map(plain, (f"{len(clauses):,}", old, new, " ".join(clauses[0].split()))))
    if table.rows:
        console.print(table)


def print_metrics(metrics: Mapping[str, Any]) -> None:
    width = max(map(len, metrics), default=0)
    for name, value in metrics.items():
        shown = "n/a" if value is None else f"{value:.3f}" if isinstance(value, float) else value
        make_console().print(plain(f"{name:{width}}  {shown}"), soft_wrap=True)


def print_agreement(found: Mapping[str, Any]) -> None:
    """What `mimic` measured."""
    console, texts = make_console(), f"{found['texts']:,} held-out texts"
    if found["baseline"] is None:
        figures = f"Its values correlate at {found['agreement']:.3f} with the classifier's, on {texts}."
    else:
        figures = (
            f"It agrees with the classifier on {found['agreement']:.1%} of {texts}; always guessing the commonest "
            f"label would on {found['baseline']:.1%}."
        )
    console.print(
        "", plain(f"This model is a stand-in: it explains itself, and not the classifier. {figures}"), sep="\n"
    )
    table = make_table("classifier", "stand-in", "the texts where they disagree most")
    for each in found["disagreements"][:SHOWN_DISAGREEMENTS]:
        table.add_row(plain(str(each["classifier"])), plain(str(each["stand_in"])), plain(each["text"][:200]))
    if table.rows:
        console.print("", table)


def print_explanation(explanation: Mapping[str, Any], console: Console | None = None) -> None:
    """For a multi-label model, the predicted labels are explained, or else the likeliest one."""
    console = console or make_console()
    if is_highlight(explanation):
        return _print_highlights(explanation, console)
    accounts = explanation.get("explanations") or accounts_of(explanation)
    predicted = [account for account in accounts if account["label"] in explanation.get("labels", ())]
    for account in predicted or [max(accounts, key=lambda account: account["score"])]:
        _print_account(explanation, account, console)


def explanation_text(explanation: Mapping[str, Any]) -> str:
    """What `print_explanation` shows, without its colours."""
    text = StringIO()
    print_explanation(explanation, Console(file=text, highlight=False, width=PLAIN_WIDTH, force_jupyter=False))
    return text.getvalue().rstrip()


def print_weights(rows: Sequence[Mapping[str, Any]]) -> None:
    """The heads or the concepts that a learned explainer chose."""
    table = make_table(*rows[0], right=[name for name in rows[0] if name != "name"])
    for row in rows:
        table.add_row(*(plain(f"{cell:.3f}" if name == "weight" else str(cell)) for name, cell in row.items()))
    make_console().print(table)


def _print_highlights(explanation: Mapping[str, Any], console: Console) -> None:
    table = make_table("weight", "word", right=("weight",))
    texts = {field: plain(explanation[field]) for field in ("text", "text_pair") if field in explanation}
    for rank, span in enumerate(marked_spans(explanation)):
        text = texts[span.get("field", "text")]
        text.stylize(f"bold underline {COLOURS[0]}", span["start"], span["end"])
        if rank < SHOWN_WORDS:
            table.add_row(f"{span['weight']:.0%}", plain(text.plain[span["start"] : span["end"]]))
    for text in texts.values():
        console.print(text, soft_wrap=True)
    for row in levels(explanation.get("patches", []), len(SHADES)):
        console.print("".join(2 * SHADES[level] for level in row))
    console.print(plain(f"=> {heading(explanation)}"), style="bold")
    console.print(*([table] if table.rows else []), "")


def _is_trace(concept: Mapping[str, Any], account: Mapping[str, Any]) -> bool:
    """A clause leaves a little on the sides that it does not take, which is not worth a row."""
    largest = abs(account["concepts"][0]["contribution"])
    return not concept["present"] and abs(concept["contribution"]) < TRACE_SHARE * largest


def _print_account(explanation: Mapping[str, Any], account: Mapping[str, Any], console: Console) -> None:
    texts = {field: plain(explanation[field]) for field in ("text", "text_pair") if field in explanation}
    is_labelled = not has_no_label(explanation)
    table = make_table(
        *(("adds", "concept") if is_labelled else ("strength", "topic")), "words", right=("adds", "strength")
    )
    marks: dict[tuple[str, int, int], tuple[float, str]] = {}
    shown = [each for each in account["concepts"][:SHOWN_CONCEPTS] if not _is_trace(each, account)]
    for concept, colour in zip(shown, COLOURS, strict=False):
        strongest = max((span["weight"] for span in concept["spans"]), default=0)
        words = []
        for span in sorted(concept["spans"], key=lambda span: -span["weight"]):
            if span["weight"] >= MARKED_SHARE * strongest:
                field, start, end = place = span.get("field", "text"), span["start"], span["end"]
                marks[place] = max(marks.get(place, (0, "")), (span["weight"], colour))
                words.append(explanation[field][start:end])
        name = plain(name_of(concept))
        name.stylize(colour)
        table.add_row(
            f"{concept['contribution']:+.2f}", name, plain(", ".join(list(dict.fromkeys(words))[:SHOWN_WORDS]))
        )
    if rest := [each for each in account["concepts"] if each not in shown]:
        table.add_row(f"{sum(concept['contribution'] for concept in rest):+.2f}", f"{len(rest)} more")
    if is_labelled:
        table.add_row(f"{account['baseline']:+.2f}", "baseline")
    for (field, start, end), (_, colour) in marks.items():
        texts[field].stylize(f"bold underline {colour}", start, end)
    score = f"{account['score']:.0%}" if "scores" in explanation else f"{account['score']:.3g}"
    for text in texts.values():
        console.print(text, soft_wrap=True)
    if is_labelled:
        predicted = explanation.get("predicted", account["label"])
        instead = "" if predicted == account["label"] else f", though it predicts {predicted}"
        console.print(plain(f"=> {account['label']} ({score}){instead}"), style="bold")
    console.print(table, "")
