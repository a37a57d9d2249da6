"""A learned explainer's card for the Hub."""

from typing import Any

from ..models.model_card import markdown_table, sealed

INTRODUCTION = """\
---
library_name: "transformers"
tags: ["concept-models", "interpretability", "explainer"]
---

# Learned explainer

A model, with weights on its attention heads that were learned by teaching students to imitate it (SMaT, Fernandes et
al., 2022). The explanation shows what helps to predict the model; it is not the model's computation.

```python
from concept_models import LearnedExplainer

LearnedExplainer.from_pretrained(MODEL)(INPUT)
```

`MODEL` is this folder or Hub id, and `INPUT` a text or an image.
"""


def render_card(heads: list[dict[str, Any]], concepts: list[dict[str, Any]]) -> str:
    sections = [INTRODUCTION]
    for title, rows in (("Heads", heads), ("Concepts", concepts)):
        if rows:
            cells = [[f"{cell:.3f}" if name == "weight" else str(cell) for name, cell in row.items()] for row in rows]
            sections.append(f"## {title}\n\n" + markdown_table([name.capitalize() for name in rows[0]], cells))
    return sealed("\n".join(sections))
