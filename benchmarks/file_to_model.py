"""From a file to a saved model with the defaults, beside stock fine-tuning to the same validation accuracy.

python benchmarks/file_to_model.py --data DIR
python benchmarks/file_to_model.py --data DIR --model NAME --sets airline --earlier CHECKOUT

Use an idle machine. The time is that of the whole command, with its imports, its test metrics and its report.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections import Counter
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

from common import RUNS, parser, print_table, remembered, run_command
from fine_tuning import fine_tune_until

from concept_models_cli import main as run_here

PHASES = {
    "frozen layers": ["training.freezing:FrozenLayers.cache"],
    "discovery": [
        f"training.starting:{name}" for name in ("Sample", "labels_are_subjects", "learn_topics", "build_head")
    ],
    "lesson": ["training.recipes:make_lesson"],
    "steps": ["training.trainer:ConceptTrainer._inner_training_loop"],
    "word pairs, calibrating and describing": ["training.recipes:DefaultRecipe.finish"],
    "test metrics and report": ["workflows.training_run:TrainingRun.finish"],
}


def time_phases(arguments: list[str]) -> None:
    """Run the command in this process, and print the seconds of each phase."""
    spent = Counter()

    def timed(phase: str, function):
        @wraps(function, updated=())
        def run(*args, **kwargs):
            start = time.perf_counter()
            result = function(*args, **kwargs)
            spent[phase] += time.perf_counter() - start
            return result

        return run

    for phase, places in PHASES.items():
        for module, _, path in (place.partition(":") for place in places):
            owner, _, name = path.rpartition(".")
            holder = import_module(f"concept_models.{module}")
            holder = getattr(holder, owner) if owner else holder
            setattr(holder, name, timed(phase, getattr(holder, name)))
    assert run_here(arguments) == 0
    print(json.dumps(spent | Counter(peak_mb=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)))


def concept_model(data: Path, encoder: str, folder: Path) -> dict:
    command = ["train", data, "--model", encoder, "--output", folder, "--overwrite"]
    start = time.perf_counter()
    done = subprocess.run([sys.executable, __file__, *command], stdout=subprocess.PIPE, check=True, text=True)
    seconds, phases = time.perf_counter() - start, json.loads(done.stdout.splitlines()[-1])
    phases["imports and loading"] = seconds - sum(phases.get(phase, 0) for phase in PHASES)
    metrics = json.loads((folder / "config.json").read_text())["training_summary"]["metrics"]
    return {"seconds": seconds, **phases, **metrics}


def earlier_release(checkout: Path, data: Path, encoder: str, folder: Path) -> dict:
    with patch.dict(os.environ, PYTHONPATH=str(checkout.resolve() / "src")):
        return run_command("train", data, "--model", encoder, "--output", folder, "--overwrite")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["cebab", "airline"])
    arguments.add_argument("--earlier", type=Path, help="a checkout, whose train takes the place of stock fine-tuning")
    options = arguments.parse_args()
    for name in options.sets:
        key, data = f"{Path(options.model).name}_{name}_command", options.data / name
        ours = remembered(key, partial(concept_model, data, options.model, RUNS / key))
        if options.earlier:
            other = remembered(
                f"{key}_earlier", partial(earlier_release, options.earlier, data, options.model, RUNS / "earlier")
            )
        else:
            other = fine_tune_until(data, options.model, ours["validation_accuracy"])
        rows = [{name: "ours", **ours, "times_as_fast": other["seconds"] / ours["seconds"]}, {name: "other", **other}]
        columns = ["seconds", "times_as_fast", "peak_mb", "validation_accuracy", "test_accuracy", "epoch", "reached"]
        print_table(rows, [name, *columns])
        shares = [
            {"phase": phase, "share": ours.get(phase, 0) / ours["seconds"]}
            for phase in ("imports and loading", *PHASES)
        ]
        print_table(shares, ["phase", "share"])


if __name__ == "__main__":
    time_phases(sys.argv[1:]) if sys.argv[1:2] == ["train"] else main()
