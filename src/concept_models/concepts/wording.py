"""After training: letting a phrase's own words and word pairs speak for a side, where that helps.

With few texts, a count of words can beat the encoder, and the two together beat either. The words are fitted alone,
since training would trust them as if they were as right on new texts as they are on its own.
"""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from ..data.labels import SINGLE_LABEL
from ..inference.batching import batches_by_length
from ..inference.reader import SAMPLE_TOKENS, ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..models.shared_topics import wording_rows
from .discovery.sides import side_weights
from .fitting import clear_gain, fit_linear, minimize, task_scale, text_scores

logger = logging.getLogger(__name__)

PENALTY = 0.033
LEAST_TEXTS = 2  # hold a word or pair that gets a weight, so that the table singles out none
LEAST_VALIDATION_TEXTS = 100
LEAST_GAIN = 0.005  # of the validation score. Every word then has a say, which makes explanations busier.
MOST_SIDES = 100  # with more, the table has too few rows to tell words apart
FOLDS = 2


@torch.no_grad()
def fit_wording(reader: ModelReader, train: TokenizedTexts, validation: TokenizedTexts | None, seed: int) -> None:
    """Fill the head's wording table and weigh it against the encoder, or leave it empty."""
    model, head = reader.model, reader.model.topics
    if validation is None or len(validation) < LEAST_VALIDATION_TEXTS or head.wording.shape[1] > MOST_SIDES:
        return
    assert validation.labels is not None
    rows = validation.sample(SAMPLE_TOKENS, seed)
    labels = validation.labels[rows]
    head.wording.copy_(_fit_table(model, train, train.sample(SAMPLE_TOKENS, seed)))
    states = reader.states(validation, rows, "Weighing words")
    weight, bias = (part.cpu() for part in (model.classifier.weight.float(), model.classifier.bias.float()))
    with_words = reader.predict(validation, states).activations @ weight.T
    for tokens in states.values():
        head.parts(tokens).wording.zero_()
    from_encoder = reader.predict(validation, states).activations @ weight.T
    parts = torch.stack([from_encoder, with_words - from_encoder, torch.ones_like(from_encoder) * bias], dim=-1)

    # Each half of the texts is scored with the weights that the other half chose.
    folds, blended = torch.arange(len(rows)) % FOLDS, torch.zeros_like(from_encoder)
    for fold in range(FOLDS):
        scales, shift = _blend(parts[folds != fold], labels[folds != fold], model.problem_type)
        blended[folds == fold] = parts[folds == fold] @ scales + shift
    before, after = (text_scores(logits, labels, model.problem_type) for logits in (from_encoder + bias, blended))
    if (gain := clear_gain(after, before, LEAST_GAIN, errors=1)) is None:
        head.wording.zero_()
        return
    scales, shift = _blend(parts, labels, model.problem_type)
    head.wording.mul_(float(scales[1] / scales[0]))
    model.classifier.weight.mul_(float(scales[0]))
    model.classifier.bias.copy_(bias * scales[2] + shift)
    logger.info(f"The texts' own words and word pairs add about {gain:.2f} to the validation score, so they count too.")


def _fit_table(model: ConceptPreTrainedModel, examples: TokenizedTexts, rows: Sequence[int]) -> torch.Tensor:
    """(table rows, sides), from a linear model of how often each word and pair occurs in a text."""
    assert examples.labels is not None
    config, size = model.config, len(model.topics.wording)
    found = []
    for batch in batches_by_length(examples.lengths[list(rows)].tolist()):
        inputs = examples.inputs([rows[at] for at in batch])
        phrases = model.roles(inputs).phrases
        places = wording_rows(inputs["input_ids"], phrases.clause_starts, size)  # (batch, tokens, 2)
        found.append((torch.tensor(batch)[:, None, None] * size + places)[phrases.in_text].flatten())
    cells, counts = torch.cat(found).unique(return_counts=True)
    texts, columns = cells // size, cells % size
    is_common = torch.bincount(columns, minlength=size) >= LEAST_TEXTS
    table, kept = torch.zeros(model.topics.wording.shape), is_common[columns]
    if not kept.any():
        return table
    places = torch.stack([texts[kept], (is_common.cumsum(0) - 1)[columns[kept]]])
    shape = (len(rows), int(is_common.sum()))
    features = torch.sparse_coo_tensor(places, counts[kept].float(), shape, check_invariants=False).coalesce()
    fitted = fit_linear(features, examples.labels[rows], config.num_labels, model.problem_type, PENALTY)

    # From weights for the labels to attention on the sides, through what the concepts of each side speak for.
    is_single_label = model.problem_type == SINGLE_LABEL
    weights = fitted.weight - fitted.weight.mean(0) * is_single_label
    table[is_common] = (torch.linalg.pinv(side_weights(model).T, rtol=0.1) @ weights).T
    return table


def _blend(parts: torch.Tensor, labels: torch.Tensor, problem_type: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Positive scales (parts,) and a shift (labels,) that make the best logits of parts (texts, labels, parts)."""
    log_scales, shift = (
        torch.zeros(parts.shape[-1], requires_grad=True),
        torch.zeros(parts.shape[1], requires_grad=True),
    )
    scale = task_scale(labels, problem_type)
    unit = float(np.sqrt(1 / scale))

    def loss() -> torch.Tensor:
        logits = parts @ log_scales.exp() + unit * shift
        doubt = (log_scales.square().sum() + shift.square().sum()) / len(labels)
        return scale * task_loss(logits, labels, problem_type) + doubt

    minimize([log_scales, shift], loss)
    return log_scales.detach().exp(), unit * shift.detach()
