"""Explaining new texts or images, whole, with weights on a teacher's signals."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from ..data.labels import REGRESSION, SINGLE_LABEL
from ..inference.explanation import SIDES, Explanation
from ..inference.tokenizing import Words, words_of_texts
from .inputs import PIXELS, open_image
from .mixing import log_explanation, mix
from .rows import Rows, select
from .teacher_reader import TeacherReader

ROWS_PER_CHUNK = 32
CHARACTERS_PER_CHUNK = 100_000  # padding included


def _chunks(rows: Rows) -> Iterator[Rows]:
    count = len(next(iter(rows.values())))
    sizes = [sum(len(str(rows[side][row])) for side in SIDES if side in rows) for row in range(count)]
    start = 0
    for end in range(1, count + 1):
        if (
            end == count
            or end - start == ROWS_PER_CHUNK
            or (end + 1 - start) * max(sizes[start : end + 1]) > CHARACTERS_PER_CHUNK
        ):
            yield select(rows, range(start, end))
            start = end


def weigh_words(
    teacher: TeacherReader, weights: Mapping[str, torch.Tensor], rows: Rows
) -> Iterator[tuple[Words, np.ndarray, torch.Tensor]]:
    """Each text's words, their shares (words,) of the explanation, and the teacher's logits (labels,)."""
    for chunk in _chunks(rows):
        inputs = teacher.encode(chunk, cut=False)
        outputs = teacher.read(inputs, list(weights))
        shares = log_explanation(mix(weights, outputs.signals), inputs.mask).exp() * inputs.mask
        _, texts = words_of_texts(teacher.processor, chunk["text"], chunk.get("text_pair"))
        for words, tokens, logits in zip(texts, shares.numpy(), outputs.logits, strict=True):
            yield words, words.sum_tokens(tokens[: len(words.of_token)]), logits


def explain_rows(teacher: TeacherReader, weights: Mapping[str, torch.Tensor], rows: Rows) -> Iterator[Explanation]:
    if teacher.reads_images:
        for chunk in _chunks(rows):
            yield from _explain_images(teacher, weights, chunk)
        return
    for words, shares, logits in weigh_words(teacher, weights, rows):
        spans = [
            {"start": start, "end": end, "weight": share} | ({"field": SIDES[side]} if len(words.texts) > 1 else {})
            for (side, start, end), share in zip(words.spans.tolist(), shares.tolist(), strict=True)
        ]
        yield Explanation(**dict(zip(SIDES, words.texts, strict=False)), **_prediction(teacher, logits), spans=spans)


def _explain_images(teacher: TeacherReader, weights: Mapping[str, torch.Tensor], rows: Rows) -> Iterator[Explanation]:
    inputs = teacher.encode(rows, cut=False)
    outputs, pixels = teacher.read(inputs, list(weights)), inputs.tensors[PIXELS]
    shares = mix(weights, outputs.signals).softmax(-1).unflatten(1, teacher.patch_grid(pixels))
    for image, patches, logits in zip(rows["image"], shares, outputs.logits, strict=True):
        explanation = Explanation(**_prediction(teacher, logits), patches=patches.tolist())
        # As the teacher saw it, resized and cropped, so that the patches lie where they belong.
        seen = teacher.processor(open_image(image), do_rescale=False, do_normalize=False, return_tensors="pt")[PIXELS]
        explanation.pixels = seen[0].permute(1, 2, 0).clamp(0, 255).byte().numpy()
        yield explanation


def _prediction(teacher: TeacherReader, logits: torch.Tensor) -> dict[str, Any]:
    """The same fields as in a concept model's explanation."""
    names = [teacher.model.config.id2label[label] for label in range(len(logits))]
    if teacher.problem_type == REGRESSION:
        scores = dict(zip(names, logits.tolist(), strict=True))
        return (
            {"label": names[0], "score": scores[names[0]]} if len(names) == 1 else {"labels": names, "scores": scores}
        )
    single_label = teacher.problem_type == SINGLE_LABEL
    scores = dict(zip(names, (logits.softmax(-1) if single_label else logits.sigmoid()).tolist(), strict=True))
    if single_label:
        return {"label": (best := names[int(logits.argmax())]), "score": scores[best], "scores": scores}
    return {"labels": [name for name in names if scores[name] > 0.5], "scores": scores}
