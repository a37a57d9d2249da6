"""What the benchmarks share: data, one concept model, and the black box beside it."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from torch import nn

from concept_models import ConceptTrainer, ConceptTrainingArguments, Judge
from concept_models.concepts.fitting import fit_linear, task_scale
from concept_models.data.labelling import label_settings
from concept_models.data.labels import Task
from concept_models.data.loading import load_training_data
from concept_models.inference.tokenized import TokenizedTexts
from concept_models.judging.small_models import Embedder
from concept_models.metrics.task import task_metrics
from concept_models.models.modeling_concept import ConceptPreTrainedModel, task_loss
from concept_models.training.recipes import RECIPES
from concept_models.training.sampling import LengthGroupedSampler
from concept_models.workflows.loading import load_untrained

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RUNS = Path(__file__).with_name("runs")
# Processor time is the one to compare when something else ran on the machine too.
CLOCKS = {"seconds": time.perf_counter, "core_seconds": time.process_time}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
datasets.disable_progress_bars()


def parser(description: str, encoder: str = MINILM) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder with one folder of Parquet splits per set")
    parser.add_argument("--model", default=encoder)
    parser.add_argument("--split", default="test", choices=["validation", "test"], help="tune on validation only")
    return parser


def load(source: Path, train_rows: int | None = None) -> tuple[datasets.DatasetDict, Task]:
    encoded, task = load_training_data(source)
    splits = datasets.DatasetDict({name: datasets.Dataset.from_dict(rows.columns) for name, rows in encoded.items()})
    if train_rows and train_rows < len(splits["train"]):
        splits["train"] = splits["train"].shuffle(seed=0).select(range(train_rows))
    return splits, task


def make_trainer(
    splits: datasets.DatasetDict,
    task: Task,
    encoder: str,
    seed: int = 0,
    num_concepts: int | None = None,
    context: str | None = None,
    **arguments,
) -> ConceptTrainer:
    """With a new model."""
    transformers.set_seed(seed)
    model, tokenizer = load_untrained(encoder, num_concepts=num_concepts, context=context, **label_settings(task))
    return trainer_of(model, tokenizer, splits, seed, **arguments)


def trainer_of(
    model: ConceptPreTrainedModel,
    tokenizer: transformers.PreTrainedTokenizerBase,
    splits: datasets.DatasetDict,
    seed: int = 0,
    judge: Judge | None = None,
    task_description: str | None = None,
    **arguments,
) -> ConceptTrainer:
    """Every run on the same encoder and texts shares one cache of the frozen layers."""
    quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
    arguments = {"frozen_cache_dir": str(RUNS / "cache"), **quiet, **arguments}
    args = ConceptTrainingArguments(tempfile.mkdtemp(), seed=seed, **arguments)
    trainer = ConceptTrainer(
        model, args, train_dataset=splits["train"], eval_dataset=splits["validation"], processing_class=tokenizer,
        judge=judge, task_description=task_description,
    )  # fmt: skip
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def freeze_and_cache(trainer: ConceptTrainer) -> None:
    trainer._texts.use(trainer.train_dataset, [trainer.eval_dataset])
    trainer._frozen.freeze(trains_embeddings=False)
    trainer._new_recipe().cache_frozen_layers()


def train_black_box(trainer: ConceptTrainer) -> nn.Linear:
    """A linear head on the mean token state, with the trainer's encoder, context, layers and schedule.

    The head starts as the concept model's does, from a convex fit to the untrained encoder's states.
    """
    model, args, reader = trainer.model, trainer.args, trainer._reader
    freeze_and_cache(trainer)
    train = trainer._texts.of(trainer.train_dataset)
    head = fit_linear(mean_states(trainer, train), train.labels, model.config.num_labels, model.problem_type, 1.0)
    scale = task_scale(train.labels, model.problem_type)
    head.requires_grad_(True)
    encoder = [parameter for parameter in model.base_model.parameters() if parameter.requires_grad]
    groups = [{"params": encoder}, {"params": head.parameters(), "lr": args.head_learning_rate}]
    optimizer = torch.optim.AdamW(
        groups, RECIPES[args.recipe].rates.encoder(model, args), weight_decay=args.weight_decay, fused=True
    )
    size, epochs = args.per_device_train_batch_size, int(args.num_train_epochs)
    steps = epochs * -(-len(train) // size)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, args.get_warmup_steps(steps), steps)
    model.train()
    model.base_model.eval()  # no dropout, as in the default recipe
    for epoch in range(epochs):
        sampler = LengthGroupedSampler(train.lengths, size, args.seed, lambda epoch=epoch: epoch)
        for batch in torch.tensor(list(sampler)).split(size):
            inputs = train.inputs(batch.tolist())
            with reader.autocast():
                tokens = model.read(model.encoder_inputs(**inputs), reader.frozen_states)
            real = inputs["attention_mask"][..., None]
            labels = torch.tensor([train[row]["labels"] for row in batch.tolist()])  # or a classifier's probabilities
            logits = head((tokens * real).sum(1) / real.sum(1))
            (scale * task_loss(logits, labels, model.problem_type)).backward()
            nn.utils.clip_grad_norm_([*encoder, *head.parameters()], args.max_grad_norm)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return head


def black_box(trainer: ConceptTrainer, held_out: datasets.Dataset) -> dict[str, float]:
    """Train the black box, and score it."""
    head, texts = train_black_box(trainer), trainer._texts.of(held_out)
    trainer._frozen.cache_too(texts)
    logits = head(mean_states(trainer, texts)).detach().numpy()
    return task_metrics(logits, np.array(texts.labels), trainer.model.problem_type)


def token_states(trainer: ConceptTrainer, texts: TokenizedTexts) -> list[torch.Tensor]:
    """Each text's (tokens, hidden)."""
    states = trainer._reader.states(texts, range(len(texts)))
    return [states[index].float() for index in range(len(texts))]


def mean_states(trainer: ConceptTrainer, texts: TokenizedTexts) -> torch.Tensor:
    """(texts, hidden)"""
    return torch.stack([states.mean(0) for states in token_states(trainer, texts)])


def tf_idf(train: datasets.Dataset, validation: datasets.Dataset, held_out: datasets.Dataset) -> dict[str, float]:
    """Logistic regression on words and pairs of words."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(train["text"][:])
    return _logistic_regression(vectorizer.transform, train, validation, held_out)


def linear_probe(encoder: str, *splits: datasets.Dataset) -> dict[str, float]:
    """Logistic regression on the frozen encoder's mean state of each whole text. The splits are as for `tf_idf`."""
    return _logistic_regression(Embedder(encoder), *splits)


def _logistic_regression(features: Callable, *splits: datasets.Dataset) -> dict[str, float]:
    """With the penalty that does best on the second of three splits, scored on the third."""
    train, validation, held_out = ((features(rows["text"][:]), rows["label"][:]) for rows in splits)
    fits = [LogisticRegression(C=inverse, max_iter=300).fit(*train) for inverse in (1, 10, 100)]
    return {"accuracy": float(max(fits, key=lambda fit: fit.score(*validation)).score(*held_out))}


def run_command(*command) -> dict:
    """The time and the peak memory of one `concept-models` command."""
    start = time.perf_counter()
    program = Path(sys.executable).with_name("concept-models")
    process = subprocess.Popen([program, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed.")
    times = {"seconds": round(time.perf_counter() - start, 1), "core_seconds": round(usage.ru_utime + usage.ru_stime)}
    return times | {"peak_mb": usage.ru_maxrss // 1024}  # Linux counts in kB


def remembered(name: str, compute) -> dict:
    """A result is written as soon as it is made, so an interrupted benchmark goes on where it stopped."""
    path = RUNS / f"{name}.json"
    if not path.exists():
        start = time.perf_counter()
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({**result, "total_seconds": round(time.perf_counter() - start)}))
    return json.loads(path.read_text())


def print_table(rows: list[dict], columns: list[str]) -> None:
    def cell(value) -> str:
        return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    for line in (columns, ["---"] * len(columns), *([cell(row.get(name)) for name in columns] for row in rows)):
        print(f"| {' | '.join(line)} |", flush=True)
