"""Codebooks and sorted examples: what people and judges say in words about the topics."""

import json
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models.configuration_concept import MAX_TOPICS, OTHER
from .codebook_syntax import Node, outline_of, read_outline
from .columns import find_column, require_column
from .files import find_encoding, read_lines, read_tables
from .labels import category_key, category_names, read_categories, resolve_ids
from .loading import DataOptions, Splits
from .spreadsheets import as_cell, looks_like_formula
from .tables import NoRowsError, Table, cell_text, filled, is_blank, listing, name_key, table_from_dataset, warn_skipped

logger = logging.getLogger(__name__)

MAX_CODEBOOK_BYTES = 5_000_000
MAX_NAME_LENGTH = 200
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson")
EXAMPLE_COLUMNS = ("text", "topic")

_LIST_KEYS = ("topics", "codebook", "categories", "themes")
_FIELDS = {
    "name": "name",
    "topic": "name",
    "definition": "definition",
    "description": "definition",
    "examples": "examples",
    "example": "examples",
}
_FORM = "Start each topic with '- name: ...', with 'definition: ...' and 'examples: [...]' indented under it."


@dataclass(frozen=True)
class Entry:
    """One topic of a codebook."""

    name: str
    definition: str = ""
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Example:
    """A clause or a whole text that somebody has sorted. A text with two topics is two examples."""

    text: str
    topic: str  # a topic's name, or "other"


def read_codebook(source: Any) -> list[Entry]:
    """The topics, in order, of a file, a list of names, dictionaries or entries, or a dictionary by name."""
    root = _outline(source)
    entries: list[Entry] = []
    places: dict[str, str] = {}
    for topic in _topics(root):
        entry = _entry(topic)
        key = category_key(entry.name)
        if key in places:
            raise topic.mistake(f"{entry.name!r} is a topic already ({places[key]}). Rename one, or join the two.")
        places[key] = topic.place.rpartition(", ")[2]
        if len(places) - (OTHER in places) > MAX_TOPICS:
            raise topic.mistake(f"a codebook may have at most {MAX_TOPICS} topics. Join or remove some.")
        entries.append(entry)
    if not places.keys() - {OTHER}:
        raise root.mistake(f"the codebook has no topics. {_FORM}")
    return entries


def read_examples(source: Any, names: Sequence[str] = ()) -> list[Example]:
    """The examples in the columns `text` and `topic`. A cell that is one of `names` is never split."""
    if isinstance(source, list | tuple):
        source = [_example_row(row) for row in source]
    try:
        table = Splits(source, DataOptions(text_column="text", label_column="topic", skip_rows=0)).main_table()
    except NoRowsError:
        return []
    text_column, topic_column = (require_column(table, name) for name in EXAMPLE_COLUMNS)
    texts = table.columns[text_column]
    cells = resolve_ids(table.columns[topic_column], table.class_names.get(topic_column))
    if not table.is_from_python:
        texts = [_unguarded(text) for text in texts]
        cells = [_unguarded(cell) for cell in cells]
    found = _topics_in(cells, names)
    spellings = {category_key(name): name for name in category_names(found)}
    examples: list[Example] = []
    skipped = []
    for number, text, topics in zip(table.numbers, texts, found, strict=True):
        if is_blank(text) or not topics:
            skipped.append(number)
        else:
            examples.extend(Example(cell_text(text), spellings[category_key(topic)]) for topic in topics)
    warn_skipped(table.source, table.unit, skipped, "with no text or no topic")
    return examples


def examples_rows(examples: Sequence[Example]) -> list[list[str]]:
    """A header and rows for `write_csv`, from whose file `read_examples` gives the same examples back."""
    cells = _topic_cells(list(dict.fromkeys(example.topic for example in examples)))
    rows = [[example.text, cells[example.topic]] for example in examples]
    return [list(EXAMPLE_COLUMNS), *([_escaped(cell) for cell in row] for row in rows)]


def example_cells(texts: Sequence[str], topics: Sequence[str]) -> tuple[list[str], list[str]]:
    """The finished cells of both, for a file whose rows somebody else will choose. Any choice is read back exactly."""
    # Whether a comma divides a cell depends on the other rows.
    listed = [_listed(topic) if "," in topic else _topic_cells([topic])[topic] for topic in topics]
    return [as_cell(_escaped(text)) for text in texts], [as_cell(_escaped(topic)) for topic in listed]


def _outline(source: Any) -> Node:
    if isinstance(source, str | os.PathLike):
        return _file_outline(Path(os.path.expanduser(source)))
    if hasattr(source, "columns") or hasattr(source, "column_names"):
        return _table_outline(table_from_dataset(source, "The codebook"))
    return outline_of(source, "The codebook")


def _file_outline(path: Path) -> Node:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CODEBOOK_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    if len(data) > MAX_CODEBOOK_BYTES:
        raise InputError(f"{path} is over {MAX_CODEBOOK_BYTES / 1e6:.0f} MB, too large for a codebook. Is it the data?")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _table_outline(*read_tables(path, wanted=list(_FIELDS)))
    if data.startswith((b"PK\3\4", b"{\\rtf", b"%PDF")):
        raise InputError(f"{path} is a formatted document. Save it as plain text.")
    return read_outline(str(path), "".join(read_lines(path, find_encoding(path))))


def _table_outline(table: Table) -> Node:
    columns = [column for column in table.columns if name_key(column) in _FIELDS]
    if not find_column(table, "topic"):
        require_column(table, "name")
    if unused := [column for column in table.columns if column not in columns]:
        logger.warning(f"{table.source}: a codebook has no use for the columns {listing(unused)}.")
    topics = []
    for at in range(len(table.numbers)):
        row = {column: table.columns[column][at] for column in columns}
        for column, cell in row.items():
            if _FIELDS[name_key(column)] == "examples" and isinstance(cell, str):
                row[column] = cell.splitlines()
        if any(cell != [] and filled([cell]) for cell in row.values()):
            topics.append(outline_of(row, table.place(at)))
    return Node(table.source, items=tuple(topics))


def _topics(root: Node) -> Sequence[Node]:
    """A node for each topic, whichever way they are listed."""
    for at, (key, value) in enumerate(root.pairs):
        is_alone = len(root.pairs) == 1
        if (_key(key) in _LIST_KEYS and is_alone) or (_key(key) == "topics" and value.text is None):
            for stray, _ in root.pairs[:at] + root.pairs[at + 1 :]:
                raise stray.mistake(
                    f"the key {stray.text!r} stands beside the list of topics. Remove it, or indent it."
                )
            return _topics(value)
    if root.text and not root.is_null:
        raise root.mistake(f"expected a list of topics, and found {listing([root.text])}. {_FORM}")
    fields = {_FIELDS.get(_key(key)) for key, _ in root.pairs}
    if fields == {"name"} or {"name", "definition"} <= fields or {"name", "examples"} <= fields:
        return [root]
    return root.items or [_named(key, value) for key, value in root.pairs]


def _named(name: Node, value: Node) -> Node:
    """`name: definition`, `name: [examples]` or `name: {fields}`, with every key written out."""
    field = "examples" if value.text is None else "definition"
    rest = value.pairs or ((Node(value.place, field), value),)
    return Node(name.place, pairs=((Node(name.place, "name"), name), *rest))


def _key(node: Node) -> str:
    return name_key(node.text)


def _fields(topic: Node) -> dict[str, Node]:
    if not topic.pairs:
        return {"name": topic}
    if len(topic.pairs) == 1 and _key(topic.pairs[0][0]) not in _FIELDS:
        topic = _named(*topic.pairs[0])
    fields: dict[str, Node] = {}
    for key, value in topic.pairs:
        field = _FIELDS.get(_key(key))
        if field is None:
            raise key.mistake(f"unknown key {listing([key.text])}. A topic has only name, definition and examples.")
        if field in fields:
            raise key.mistake(f"a second {key.text!r} in one topic. Remove one, or start a new topic with '- name:'.")
        fields[field] = value
    return fields


def _entry(topic: Node) -> Entry:
    fields = _fields(topic)
    nothing = Node(topic.place, "")
    named = fields.get("name", nothing)
    name = _text(named)
    if not name or re.match(r"(name|definition|examples):", name, re.IGNORECASE):
        raise named.mistake("this topic has no name. Write 'name: ...', with a space after the colon.")
    if len(name) > MAX_NAME_LENGTH:
        raise named.mistake(f"a name may have at most {MAX_NAME_LENGTH} characters. Move the rest to 'definition:'.")
    definition = fields.get("definition", nothing)
    listed = fields.get("examples", nothing)
    examples = [_example(item) for item in listed.items or [listed] if item.pairs or item.items or item.text]
    return Entry(
        OTHER if category_key(name) == OTHER else name,
        "" if definition.is_null else _text(definition),
        () if listed.is_null else tuple(filter(None, examples)),
    )


def _text(node: Node) -> str:
    if node.items or node.pairs:
        raise node.mistake("expected one text here, and found a list or keys. Put the whole value in quotes.")
    return " ".join((node.text or "").split())


def _example(node: Node) -> str:
    if len(node.pairs) != 1:
        return _text(node)
    # YAML takes "error: card declined" for a key and its value.
    before, after = node.pairs[0]
    if _key(before) in _FIELDS:
        raise node.mistake(f"{before.text!r} stands among the examples. Indent it less, or put the example in quotes.")
    return f"{_text(before)}: {_text(after)}".strip()


def _example_row(row: Any) -> Any:
    """With both columns, since a dictionary may lack a key that the others have."""
    if isinstance(row, Example):
        return {"text": row.text, "topic": json.dumps([row.topic])}  # one topic, whatever its punctuation
    if not isinstance(row, dict):
        return row
    cells = {name_key(key): cell for key, cell in row.items()}
    if cells.keys().isdisjoint(EXAMPLE_COLUMNS):
        raise InputError(f"An example needs the keys 'text' and 'topic', not {listing(list(row))}.")
    return {column: cells.get(column) for column in EXAMPLE_COLUMNS}


def _topics_in(cells: Sequence[Any], names: Sequence[str] = ()) -> list[list[str]]:
    known = {category_key(name): name for name in names} | {OTHER: OTHER}
    whole = [_whole_topics(cell, known) for cell in cells]
    # A name that is known counts as seen alone, which tells a list with commas from a name with commas.
    column = [*(topics or cell for topics, cell in zip(whole, cells, strict=True)), *([name] for name in names)]
    found = [topics or split for topics, split in zip(whole, read_categories(column), strict=False)]
    return [list(dict.fromkeys(known.get(category_key(topic), topic) for topic in topics)) for topics in found]


def _whole_topics(cell: Any, known: dict[str, str]) -> list[str]:
    """The topics of a cell that leaves no doubt: a known name, or a JSON list of names."""
    if not isinstance(cell, str):
        return []
    if category_key(cell) in known:
        return [cell]
    if cell.startswith('["'):
        with suppress(ValueError):
            return [cell_text(topic) for topic in json.loads(cell) if not is_blank(topic)]
    return []


def _topic_cells(topics: Sequence[str]) -> dict[str, str]:
    """Each topic as it is, or as a JSON list of one where it would be split or taken for an empty cell."""
    cells = {topic: topic for topic in topics}
    while True:  # Listing one topic can change the separator that the others are read with.
        found = zip(topics, _topics_in(list(cells.values())), strict=True)
        misread = [topic for topic, read in found if read != [topic] and cells[topic] == topic]
        if not misread:
            return cells
        cells |= {topic: _listed(topic) for topic in misread}


def _listed(topic: str) -> str:
    return json.dumps([topic], ensure_ascii=False)


def _escaped(cell: str) -> str:
    """A text's own apostrophe is doubled where it would pass for the guard against formulas."""
    return f"'{cell}" if _is_guarded(cell) else cell


def _is_guarded(cell: str) -> bool:
    """Whether apostrophes stand before what a spreadsheet might take for a formula."""
    rest = cell.lstrip("'")
    return rest != cell and looks_like_formula(rest)


def _unguarded(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and _is_guarded(cell) else cell
