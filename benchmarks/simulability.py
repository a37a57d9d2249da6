"""How well each explainer teaches a student, and how well it matches people's marks.

python benchmarks/simulability.py --data DIR
"""

from functools import cache, partial
from itertools import product
from pathlib import Path

import torch
from common import RUNS, parser, print_table, remembered
from datasets import Dataset, DatasetDict
from teachers import CONCEPT_TEACHER, TEACHER_ROWS, TOKENS, load_rows, load_teacher

from concept_models import LearnedExplainer, ScaffoldArguments, ScaffoldTrainer, plausibility, simulate
from concept_models.scaffolding.signals import CONCEPTS, GRADIENTS
from concept_models.scaffolding.teacher_reader import TeacherReader

EXPLAINERS = ["none", *GRADIENTS, "attention", "attention-last", CONCEPTS, "learned"]
VALIDATION_ROWS = 200
TEST_ROWS = 1000
MARKED_ROWS = {"imdb": 50, CONCEPT_TEACHER: 50, "mlqe_pe": 200}


@cache
def setting(data: Path, name: str, split: str) -> tuple:
    """The teacher, its processor and its students' data."""
    splits = load_rows(data, name)[1]
    if split == "validation":  # for tuning, other training rows stand in for the test split
        spare = splits["train"].train_test_split(0.5, seed=0)
        splits = DatasetDict(train=spare["train"], validation=splits["validation"], test=spare["test"])
    return *load_teacher(data, name), splits


def arguments(options, name: str, **changes) -> ScaffoldArguments:
    sizes = {"train_examples": options.examples, "validation_examples": VALIDATION_ROWS, "test_examples": TEST_ROWS}
    length = None if name == "cifar100" else TOKENS
    return ScaffoldArguments(cache_dir=str(RUNS / "cache"), disable_tqdm=True, max_length=length, **sizes, **changes)


def find_explainer(options, name: str, explainer: str):
    if explainer != "learned":
        return explainer
    teacher, processor, splits = setting(options.data, name, options.split)

    def learn() -> dict:
        args = arguments(options, name, seed=0)  # other seeds than those of the students that measure it
        learned = ScaffoldTrainer(teacher, args, splits, None, processor).train()
        return {"weights": {signal: part.tolist() for signal, part in learned._weights.items()}}

    found = remembered(f"explainer_{name}_{options.examples}_{options.split}", learn)
    weights = {signal: torch.tensor(part) for signal, part in found["weights"].items()}
    return LearnedExplainer(TeacherReader(teacher, processor), weights, name == "mlqe_pe")


def teach(options, name: str, explainer: str) -> dict:
    teacher, processor, splits = setting(options.data, name, options.split)
    return simulate(teacher, splits, find_explainer(options, name, explainer), processor, args=arguments(options, name))


def match_marks(options, name: str, explainer: str) -> dict:
    teacher, processor, splits = setting(options.data, name, options.split)
    if name.startswith("imdb"):
        rows = Dataset.from_parquet(str(options.data / "movie_rationales" / f"{options.split}.parquet"))
        rows = rows.rename_column("rationale_spans", "marks")
    else:
        rows = splits[options.split].rename_columns({"source_tags": "marks", "target_tags": "pair_marks"})
    args = ScaffoldArguments(test_examples=MARKED_ROWS[name], disable_tqdm=True)
    return plausibility(teacher, rows, find_explainer(options, name, explainer), processor, args)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=TEACHER_ROWS, default=list(TEACHER_ROWS))
    options.add_argument("--explainers", nargs="+", default=EXPLAINERS)
    options.add_argument("--examples", type=int, default=200, help="that a student learns from")
    options, rows = options.parse_args(), []
    for name, explainer in product(options.sets, options.explainers):
        if explainer == CONCEPTS and name != CONCEPT_TEACHER:
            continue
        key = f"{name}_{explainer}_{options.examples}_{options.split}"
        row = remembered(f"simulability_{key}", partial(teach, options, name, explainer))
        row |= {"set": name, "explainer": explainer, "quartiles": "{:.3f} to {:.3f}".format(*row["quartiles"])}
        if name in MARKED_ROWS and explainer not in ("none", *GRADIENTS):
            row |= remembered(f"plausibility_{key}", partial(match_marks, options, name, explainer))
        rows.append(row)
    print_table(rows, ["set", "explainer", "simulability", "quartiles", "plausibility", "pair_plausibility"])


if __name__ == "__main__":
    main()
