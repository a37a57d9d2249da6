"""What the judge's rounds add, beside the same rounds without the comprehensibility loss.

python benchmarks/enhancement.py --data DIR      # after paper_table.py, whose seed-0 models it starts from

Name fit is scored on held-out texts by another encoder than the one that wrote and trained the names.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import transformers
from common import RUNS, load, parser, print_table, remembered
from variants import TRAIN_ROWS, measure_model

from concept_models import ConceptTrainer, ConceptTrainingArguments, LocalJudge
from concept_models.cli.evaluate import READER_ENCODER
from concept_models.cli.models import load_trained
from concept_models.metrics.judged import name_fit

VARIANTS = {"with the loss": {}, "without the loss": {"comprehensibility_weight": 0}}


def run(options, name: str, variant: str, key: str, reader: LocalJudge) -> dict:
    splits, _ = load(options.data / name, TRAIN_ROWS.get(name))
    model, tokenizer = load_trained(str(RUNS / f"{Path(options.model).name}_{name}_all_test_default_0"))
    args = ConceptTrainingArguments(
        tempfile.mkdtemp(), frozen_cache_dir=str(RUNS / "cache"), disable_tqdm=True, **VARIANTS[variant]
    )
    trainer = ConceptTrainer(
        model, args, train_dataset=splits["train"], eval_dataset=splits["validation"], processing_class=tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer._prepare_encoder()  # as after train(), the frozen layers are cached
    start = time.perf_counter()
    rounds = trainer.enhance(LocalJudge())
    result = {"seconds": round(time.perf_counter() - start), "kept_rounds": sum(done.kept for done in rounds)}
    trainer.save_model(RUNS / key)
    trainer.eval_dataset = held_out = splits[options.split]
    trainer._prepare_encoder()
    measured, readings = measure_model(trainer, options.data / name, options.split, held_out)
    return result | measured | name_fit(model, readings, reader, "")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["cebab", "agnews"])
    options, reader, rows = arguments.parse_args(), LocalJudge(READER_ENCODER), []
    for name in options.sets:
        for variant in VARIANTS:
            key = f"{Path(options.model).name}_{name}_{options.split}_enhanced_{variant}".replace(" ", "-")
            rows.append(
                {"set": name, "rounds": variant, **remembered(key, partial(run, options, name, variant, key, reader))}
            )
    quality = ["accuracy", "effective_concepts", "filler_share", "deletion_ratio", "coherence", "aspect_accuracy"]
    print_table(rows, ["set", "rounds", "name_fit", "fitting_names", *quality, "kept_rounds", "seconds"])


if __name__ == "__main__":
    main()
