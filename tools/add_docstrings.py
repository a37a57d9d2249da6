"""A hook of the manual's site: under each table of the API reference, it puts the docstrings of that table's names.

The page itself then stays plain Markdown, for those who read it in the repository.
"""

import re
from typing import Any

TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
NAME = re.compile(r"^\| `([\w.]+)", re.MULTILINE)
DIRECTIVES = {
    "ConceptClassifierOutput": "models.modeling_concept.ConceptClassifierOutput",
    "ConceptTrainer": "ConceptTrainer\n    options:\n      members: [train, enhance]",
}


def with_docstrings(table: re.Match[str]) -> str:
    directives = [f"\n::: concept_models.{DIRECTIVES.get(name, name)}\n" for name in NAME.findall(table[0])]
    return table[0] + "".join(directives)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    return TABLE.sub(with_docstrings, markdown) if page.file.src_uri == "api.md" else markdown
