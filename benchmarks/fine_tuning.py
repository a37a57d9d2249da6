"""The stock way to train a classifier: `Trainer` on every layer, with batches grouped by length."""

import json
from pathlib import Path

import transformers
from common import CLOCKS, RUNS, load
from datasets import DatasetDict
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

BATCH = 32
EPOCHS = 3
CHECKS = 9  # of the validation accuracy, evenly spread over the run


class Stopwatch(TrainerCallback):
    """Times the training steps alone, notes each validation accuracy in `file`, and stops at the `target`."""

    def __init__(self, file: Path, target: float) -> None:
        self._file, self._target = file, target
        self.checks: list[dict] = json.loads(file.read_text()) if file.exists() else []
        self._spent = {clock: self.checks[-1][clock] if self.checks else 0.0 for clock in CLOCKS}

    @property
    def reached(self) -> dict | None:
        return next((check for check in self.checks if check["validation_accuracy"] >= self._target), None)

    def on_step_begin(self, *_, **__) -> None:
        self._starts = {clock: now() for clock, now in CLOCKS.items()}

    def on_step_end(self, *_, **__) -> None:
        for clock, now in CLOCKS.items():
            self._spent[clock] += now() - self._starts[clock]

    def on_evaluate(self, args, state, control, metrics, **_) -> None:
        check = {"epoch": state.epoch, **self._spent, "validation_accuracy": metrics["eval_accuracy"]}
        self.checks.append(check)
        control.should_training_stop |= self.reached is not None

    def on_save(self, *_, **__) -> None:
        self._file.write_text(json.dumps(self.checks))


def accuracy(found) -> dict[str, float]:
    return {"accuracy": float((found.predictions.argmax(1) == found.label_ids).mean())}


def stock_trainer(data: Path, encoder: str, folder: Path, **arguments) -> tuple[Trainer, DatasetDict]:
    """With the set's splits, tokenized."""
    splits, task = load(data)
    transformers.set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    model = AutoModelForSequenceClassification.from_pretrained(encoder, id2label=dict(enumerate(task.label_names)))
    splits = splits.map(lambda rows: tokenizer(rows["text"], truncation=True), batched=True)
    args = TrainingArguments(
        str(folder), per_device_train_batch_size=BATCH, warmup_steps=0.06, train_sampling_strategy="group_by_length",
        save_total_limit=1, disable_tqdm=True, **arguments,
    )  # fmt: skip
    return Trainer(
        model, args, None, splits["train"], splits["validation"], tokenizer, compute_metrics=accuracy
    ), splits


def fine_tune_until(data: Path, encoder: str, target: float) -> dict:
    """The first check that reaches `target` on the set `data`, or else the last. A rerun goes on where it stopped."""
    folder = RUNS / f"{Path(encoder).name}_{data.name}_stock"
    folder.mkdir(parents=True, exist_ok=True)
    stopwatch = Stopwatch(folder / "checks.json", target)
    if stopwatch.reached is None and len(stopwatch.checks) < CHECKS:
        every = {"eval_steps": 1 / CHECKS, "save_steps": 1 / CHECKS}
        trainer, _ = stock_trainer(data, encoder, folder, eval_strategy="steps", num_train_epochs=EPOCHS, **every)
        trainer.add_callback(stopwatch)
        trainer.train(get_last_checkpoint(folder))
        trainer.save_model()
    best = max(check["validation_accuracy"] for check in stopwatch.checks)
    return (stopwatch.reached or stopwatch.checks[-1]) | {"reached": stopwatch.reached is not None, "best": best}
