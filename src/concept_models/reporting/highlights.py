"""Showing a learned explainer's output, which weighs words or patches and has no concepts."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .markup import Mark, read_asset, render, split_at_marks, texts_of

LEVELS = 5


def is_highlight(explanation: Mapping[str, Any]) -> bool:
    return "spans" in explanation or "patches" in explanation


def heading(explanation: Mapping[str, Any]) -> str:
    if "labels" in explanation:
        return ", ".join(f"{name} ({explanation['scores'][name]:.3g})" for name in explanation["labels"]) or "no label"
    return f"{explanation['label']} ({explanation['score']:{'.0%' if 'scores' in explanation else '.3g'}})"


def marked_spans(explanation: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The words with more than an even share of the weight, heaviest first."""
    spans = sorted(explanation.get("spans", ()), key=lambda span: -span["weight"])
    return [span for span in spans if span["weight"] * len(spans) > 1] or spans[:1]


def levels(patches: Sequence[Sequence[float]], count: int) -> list[list[int]]:
    """Each patch's weight as one of `count` levels, from the lightest patch to the heaviest."""
    weights = [weight for row in patches for weight in row] or [0.0]
    low, extent = min(weights), (max(weights) - min(weights)) or 1
    return [[round((count - 1) * (weight - low) / extent) for weight in row] for row in patches]


def describe(explanation: Mapping[str, Any]) -> dict[str, Any]:
    """What the template needs of one explanation."""
    spans = marked_spans(explanation)

    def marks(field: str) -> Iterable[Mark]:
        for span in (span for span in spans if span.get("field", "text") == field):
            level = round((LEVELS - 1) * span["weight"] / (spans[0]["weight"] or 1))
            yield Mark(span["start"], span["end"], 1.0, level, f"{span['weight']:.1%}")

    pixels = getattr(explanation, "pixels", None)
    return {
        "heading": heading(explanation),
        "texts": [split_at_marks(text, marks(field)) for field, text in texts_of(explanation).items()],
        "patches": levels(explanation.get("patches", []), LEVELS),
        "image": None if pixels is None else _as_jpeg(pixels),
    }


def _as_jpeg(pixels: Any) -> str:
    from PIL import Image  # an extra, which whoever has explained an image has

    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()


def render_explainer_page(
    title: str, tables: Mapping[str, Sequence[Mapping[str, Any]]], explanations: Sequence[Mapping[str, Any]], total: int
) -> str:
    """A self-contained page with no script: the chosen heads and concepts, and some of `total` inputs."""
    css = read_asset("explanation.css") + read_asset("report.css")
    shown = list(map(describe, explanations))
    return render("explainer.html.jinja", title=title, css=css, tables=tables, shown=shown, total=total)
