"""`concept-models evaluate`"""

import argparse
import json
import logging
from typing import Any

import numpy as np

from ..data.labelling import describe_task, task_of
from ..data.labels import unmeasured_labels
from ..data.loading import load_evaluation_data
from ..data.tables import listing
from ..judging.local_judge import EXAMINING_ENCODER
from ..metrics.evaluation import measure, perturbation_metrics
from ..metrics.judged import judged_metrics
from ..metrics.task import HEADLINE, task_metrics
from ..reporting.terminal import print_metrics
from ..storage.training_rows import were_trained_on
from .models import load_trained, reads_pairs
from .options import data_options, make_judge

logger = logging.getLogger(__name__)


def run(options: argparse.Namespace) -> None:
    model, tokenizer = load_trained(options.model)
    dataset = load_evaluation_data(
        options.data, task_of(model), data_options(options), options.split, reads_pairs(model)
    )
    judge = make_judge(options, EXAMINING_ENCODER)
    found, measured = measure(model, tokenizer, dataset.columns)
    metrics: dict[str, Any] = {"texts": len(dataset), "concepts": len(model.config.live_concepts), **measured}
    seen = were_trained_on(model, dataset.inputs["text"], dataset.inputs.get("text_pair"))
    if seen is not None and seen.any():  # the user chose these rows, so all of them count
        logger.warning(f"The model was trained on {seen.sum():,} of these {len(dataset):,} texts, which flatters it.")
        metrics |= task_metrics(found.logits, np.array(dataset.labels), model.problem_type)
        if not seen.all():
            headline = HEADLINE[model.problem_type]
            metrics[f"held_out_{headline}"] = measured[headline]
    metrics["training_texts"] = None if seen is None else int(seen.sum())
    if unmeasured := unmeasured_labels(dataset.labels or [], task_of(model)):
        metrics["unmeasured_labels"] = unmeasured if options.json else listing(unmeasured)
    metrics |= perturbation_metrics(model, tokenizer, found)
    task = options.task_description or describe_task(model)
    judged = judge and judged_metrics(model, tokenizer, found.sample, dataset.labels or [], judge, task)
    if options.json:
        print(json.dumps(metrics | ({"judged": judged} if judged else {})))
    else:
        print_metrics(metrics | {name: value for name, value in (judged or {}).items() if not isinstance(value, list)})
