"""The model card, made from the configuration alone: it holds names and single words, never a training text."""

import json
import re
from typing import Any

from .configuration_concept import shown_name

USAGE = """\
## Use

With the `concept-models` package, each prediction comes with its concepts and their words:

```python
import concept_models  # registers the model and the pipeline
from transformers import pipeline

pipeline("concept-classification", model=MODEL)("Your text.")
```

Without it, the code in this repository is enough to predict:

```python
pipeline("text-classification", model=MODEL, trust_remote_code=True)("Your text.")
```

`MODEL` is this model's folder or Hub id. A name's score, from 0 to 1, says how well a reader given only the name picks
out the concept's clauses in held-out text. Do not rely on a name that is marked as doubtful.
"""


def as_markdown_text(text: str) -> str:
    """Escape `text` so that it stays plain text on one line, also inside a table."""
    return re.sub(r"([\\`*_\[\]|~$#!:@<>&])", r"\\\1", " ".join(str(text).split()))


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([as_markdown_text(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _concept_table(model: Any) -> str:
    config = model.config
    weight, _ = model.contribution_weights()
    rows = []
    for concept in sorted(config.live_concepts, key=lambda concept: -config.concept_importances[concept]):
        label = int(weight[:, concept].argmax())
        push = f"{'towards' if weight[label, concept] > 0 else 'against'} {config.id2label[label]}"
        share, words = f"{config.concept_importances[concept]:.0%}", ", ".join(config.concept_words[concept][:8])
        score = config.concept_name_scores[concept]
        name, checked = shown_name(config.concept_names[concept], score), "unmeasured" if score is None else f"{score:.2f}"
        rows.append([str(concept), name, checked, share, push, words])
    return markdown_table(["Id", "Name", "Name score", "Importance", "Pushes", "Words"], rows)


def render_model_card(model: Any) -> str:
    summary = model.config.training_summary or {}
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "text-classification",
        "tags": sorted({"concept-models", "interpretability", *(model.model_tags or ())}),
        **summary.get("card", {}),
    }
    sections = [
        # JSON values are valid YAML, whatever characters they hold.
        "---\n" + "".join(f"{key}: {json.dumps(value)}\n" for key, value in metadata.items()) + "---\n",
        "# Concept classifier\n\n"
        f"A text classifier that predicts from {len(model.config.live_concepts)} concepts alone, and shows the words "
        "behind each (ECO-Concept, Sun et al., 2025).\n",
    ]
    if summary.get("metrics"):
        rows = [[name, f"{value:.4f}"] for name, value in summary["metrics"].items()]
        sections.append("## Metrics\n\n" + markdown_table(["Metric", "Value"], rows))
    if model.config.concept_words:
        sections.append("## Concepts\n\n" + _concept_table(model))
    if summary.get("settings"):
        rows = [[name, str(value)] for name, value in summary["settings"].items()]
        sections.append("## Training\n\n" + markdown_table(["Setting", "Value"], rows))
    return "\n".join([*sections, USAGE])
