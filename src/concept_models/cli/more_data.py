"""Reading data for a model that is trained already."""

import argparse
from functools import partial

from ..data.encoded import EncodedDataset, with_texts
from ..data.labelling import task_of
from ..data.loading import load_evaluation_data, load_training_data, load_unlabelled
from ..models.modeling_concept import ConceptPreTrainedModel
from ..storage.training_rows import were_trained_on
from .models import reads_pairs
from .options import data_options


def is_stand_in(model: ConceptPreTrainedModel) -> bool:
    return bool((model.config.training_summary or {}).get("is_stand_in"))


def load_more_data(
    options: argparse.Namespace, model: ConceptPreTrainedModel, seed: int = 42, needs_labels: bool = True
) -> dict[str, EncodedDataset]:
    """The splits, as for training. Data without labels has only the splits that it came with."""
    columns, task, pairs = data_options(options), task_of(model), reads_pairs(model)
    if not needs_labels:
        train = load_evaluation_data(options.data, task, columns, "train", pairs, require_labels=False)
        if train.labels is None:
            return {
                name: with_texts(rows) for name, rows in load_unlabelled(options.data, columns, pairs=pairs).items()
            }
    return load_training_data(options.data, columns, None, seed, task, partial(were_trained_on, model))[0]
