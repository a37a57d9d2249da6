"""From a file to a named model with the defaults, beside stock fine-tuning to the same accuracy, or beside SetFit.

python benchmarks/file_to_model.py --data DIR --model sentence-transformers/all-distilroberta-v1 --beside stock
python benchmarks/file_to_model.py --data DIR --beside setfit     # after pip install setfit
"""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from common import CLOCKS, RUNS, load, make_trainer, parser, print_table, remembered, run_command
from fine_tuning import fine_tune_until
from sklearn.metrics import accuracy_score

from concept_models.inference.reading import batches_by_length

SETFIT_STEPS = (150, 600)  # of 16 pairs each. Its default, every pair once, would be millions.
SETFIT_RATE = 1e-4
SAMPLED_BATCHES = 8  # one in this many is timed


def timed(work: Callable[[], object]) -> dict[str, float]:
    starts = {clock: now() for clock, now in CLOCKS.items()}
    work()
    return {clock: now() - starts[clock] for clock, now in CLOCKS.items()}


def concept_model(options, folder: Path) -> dict:
    """The whole command: loading, training, the local judge's round, the test metrics and the report."""
    cost = run_command("train", options.data / "cebab", "--model", options.model, "--output", folder, "--overwrite")
    return cost | json.loads((folder / "config.json").read_text())["training_summary"]["metrics"]


@torch.no_grad()
def frozen_pass(options) -> dict:
    """One pass of the encoder over the training texts, sorted by length. No method can take less."""
    trainer = make_trainer(*load(options.data / "cebab"), options.model, context="text")
    model, texts = trainer.model.eval(), trainer._examples(trainer.train_dataset)
    batches = batches_by_length(texts.lengths.tolist())
    sample = [model.encoder_inputs(**texts.inputs(batch, model.device)) for batch in batches[::SAMPLED_BATCHES]]
    spent = timed(lambda: [model.run_encoder(inputs) for inputs in sample])
    return {clock: seconds * len(batches) / len(sample) for clock, seconds in spent.items()}


def setfit(options, steps: int) -> dict:
    from setfit import SetFitModel, Trainer, TrainingArguments

    splits, _ = load(options.data / "cebab")
    model = SetFitModel.from_pretrained(options.model)
    args = TrainingArguments(
        tempfile.mkdtemp(), max_steps=steps, num_iterations=1, body_learning_rate=SETFIT_RATE, save_strategy="no",
        show_progress_bar=False, report_to="none",
    )  # fmt: skip
    trainer = Trainer(model, args, splits["train"], metric=accuracy_score)
    cost = timed(trainer.train)
    return cost | {f"{split}_accuracy": trainer.evaluate(splits[split])["metric"] for split in ("validation", "test")}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--beside", nargs="*", default=["stock"], choices=["stock", "setfit"])
    options = arguments.parse_args()
    name = f"{Path(options.model).name}_cebab"
    ours = remembered(f"{name}_command", partial(concept_model, options, RUNS / f"{name}_command"))
    runs = {"concept-models train": ours, "one frozen pass": remembered(f"{name}_pass", partial(frozen_pass, options))}
    if "stock" in options.beside:
        runs["stock Trainer"] = fine_tune_until(options.data, options.model, ours["validation_accuracy"])
    for steps in SETFIT_STEPS if "setfit" in options.beside else ():
        runs[f"SetFit, {steps} steps"] = remembered(f"{name}_setfit_{steps}", partial(setfit, options, steps))
    rows = [
        {"run": run, **found, "times_ours": found["core_seconds"] / ours["core_seconds"]} for run, found in runs.items()
    ]
    print_table(rows, ["run", *CLOCKS, "times_ours", "validation_accuracy", "test_accuracy", "epoch", "reached"])


if __name__ == "__main__":
    main()
