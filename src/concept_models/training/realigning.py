"""Keeping the topics in place when the layers that they are read from are trained too.

After the last step, some phrases are read with those layers as they are and as they were. A linear map from the one
to the other then becomes part of the topics' projection.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from ..concepts.discovery.clause_states import read_clauses
from ..concepts.discovery.space import imitate
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel

UNTUNED_NAME = "untuned_layers.safetensors"  # in a checkpoint
SAMPLE_TOKENS = 150_000

Weights = dict[str, torch.Tensor]  # of the encoder, by name


def trained_weights(model: ConceptPreTrainedModel) -> Weights:
    """A copy, on the CPU."""
    weights = model.base_model.named_parameters()
    return {name: weight.detach().to("cpu", copy=True) for name, weight in weights if weight.requires_grad}


@torch.no_grad()
def realign_topics(reader: ModelReader, train: TokenizedTexts, untuned: Weights, seed: int) -> None:
    model, topics = reader.model, reader.model.topics
    rows, familiarity = train.sample(SAMPLE_TOKENS, seed), topics.familiarity.float().cpu()

    def read() -> torch.Tensor:
        """(phrases, hidden)"""
        return read_clauses(reader, train, rows, model.config.topic_layer, "Realigning", familiarity).frozen_means

    after, tuned = read(), trained_weights(model)
    try:
        model.base_model.load_state_dict(untuned, strict=False)
        before = read()
    finally:
        model.base_model.load_state_dict(tuned, strict=False)
    # Only the change is fitted, so that few phrases leave the other directions as they are.
    correction, shift = (part.to(topics.projection) for part in imitate(after, before - after))
    topics.offset += topics.projection @ shift
    topics.projection += topics.projection @ correction.T


def save_untuned(untuned: Weights, checkpoint: Path) -> None:
    save_file(untuned, checkpoint / UNTUNED_NAME)


def load_untuned(checkpoint: Path) -> Weights | None:
    """`None` if that run kept the topics' layers frozen."""
    path = checkpoint / UNTUNED_NAME
    # Copied out of the mapped file, since later checkpoints replace this one.
    return {name: weight.clone() for name, weight in load_file(path).items()} if path.is_file() else None
