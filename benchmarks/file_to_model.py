"""From a file to a named model with the defaults, beside three epochs of stock fine-tuning. Use an idle machine.

python benchmarks/file_to_model.py --data DIR --model FacebookAI/roberta-base
"""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import transformers
from common import RUNS, load, parser, print_table, remembered, run_command
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

BATCH = 32
EPOCHS = 3
TIMED_STEPS = 20


def concept_model(options, folder: Path) -> dict:
    """The whole command: loading, training, the local judge's rounds, the test metrics and the report."""
    cost = run_command("train", options.data / "cebab", "--model", options.model, "--output", folder, "--overwrite")
    metrics = json.loads((folder / "config.json").read_text())["training_summary"]["metrics"]
    return cost | {name.removeprefix("test_"): value for name, value in metrics.items()}


def stock(options, **arguments) -> dict:
    """Only the training steps are timed. With `max_steps`, their time is scaled to three epochs."""
    splits, task = load(options.data / "cebab")
    transformers.set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=len(task.label_names))
    splits = splits.map(lambda rows: tokenizer(rows["text"], truncation=True), batched=True)
    args = TrainingArguments(
        tempfile.mkdtemp(), per_device_train_batch_size=BATCH, num_train_epochs=EPOCHS, save_strategy="no", **arguments
    )
    trainer = Trainer(model, args, train_dataset=splits["train"], processing_class=tokenizer)
    start = time.perf_counter()
    steps = trainer.train().global_step
    seconds = round((time.perf_counter() - start) / steps * EPOCHS * len(trainer.get_train_dataloader()))
    if args.max_steps > 0:
        return {"seconds": seconds}
    found = trainer.predict(splits["test"])
    return {"seconds": seconds, "accuracy": float((found.predictions.argmax(1) == found.label_ids).mean())}


def stock_in_short(options, key: str) -> dict:
    """The time of the stock settings from a sample of steps, and the accuracy from three cheaper epochs."""
    cheaper = {"bf16": True, "use_cpu": True, "train_sampling_strategy": "group_by_length"}
    timed = remembered(f"{key}_timed", partial(stock, options, max_steps=TIMED_STEPS))
    return remembered(f"{key}_cheaper", partial(stock, options, **cheaper)) | timed


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--short", action="store_true", help=stock_in_short.__doc__)
    options = arguments.parse_args()
    name = f"{Path(options.model).name}_cebab"
    ours = remembered(f"{name}_command", partial(concept_model, options, RUNS / f"{name}_command"))
    key = f"{name}_stock"
    theirs = stock_in_short(options, key) if options.short else remembered(key, partial(stock, options))
    rows = [
        {"run": "concept-models train", **ours, "times_faster": theirs["seconds"] / ours["seconds"]},
        {"run": "stock Trainer", **theirs},
    ]
    print_table(rows, ["run", "seconds", "times_faster", "accuracy", "peak_mb", "effective_concepts", "filler_share"])
