"""How well each explainer teaches a student, and how well it matches people's marks.

python benchmarks/simulability.py --data DIR    # the concept teacher is paper_table.py's seed-0 model of cebab
"""

from functools import cache, partial
from pathlib import Path

from common import RUNS, parser, print_table, remembered
from datasets import Dataset
from teachers import teacher_folder

from concept_models import LearnedExplainer, ScaffoldArguments, ScaffoldTrainer, plausibility, simulate
from concept_models.data.loading import DataOptions, load_unlabelled
from concept_models.scaffolding.gradients import GRADIENTS
from concept_models.scaffolding.loading import load_teacher

SIZES = ("train_examples", "validation_examples", "test_examples", "num_students")
# By set: those sizes, and the explainers.
TABLE = {
    "imdb": ((500, 1000, 2000, 5), ["none", "attention", "attention-last", "learned", *GRADIENTS]),
    "cebab": ((500, 500, 1500, 3), ["none", "attention", "concepts", "learned"]),
    "mlqe_pe": ((500, 300, 700, 3), ["none", "attention", "learned"]),
    "cifar100": ((1000, 300, 700, 3), ["none", "attention", "learned"]),
}
# By teacher: the set with people's marks, its columns, and how many of its rows are read.
MARKED = {
    "imdb": ("movie_rationales", {"text": "text", "marks": "rationale_spans"}, 100),
    "mlqe_pe": (
        "mlqe_pe",
        {"text": "source", "text_pair": "translation", "marks": "source_tags", "pair_marks": "target_tags"},
        200,
    ),
}


def arguments(name: str, **changes) -> ScaffoldArguments:
    sizes = dict(zip(SIZES, TABLE[name][0], strict=True))
    return ScaffoldArguments(cache_dir=str(RUNS / "cache"), disable_tqdm=True, **sizes | changes)


@cache
def setting(data: Path, name: str) -> tuple:
    """The teacher, its processor and its data."""
    folder = RUNS / "all-MiniLM-L6-v2_cebab_all_test_default_0" if name == "cebab" else teacher_folder(data, name)
    options = DataOptions("source", "translation") if name == "mlqe_pe" else DataOptions()
    return *load_teacher(folder), load_unlabelled(data / name, options, images=name == "cifar100")


def find_explainer(data: Path, name: str, explainer: str):
    if explainer != "learned":
        return explainer
    if not (folder := RUNS / f"explainer_{name}").exists():
        teacher, processor, splits = setting(data, name)
        # Other seeds than those of the students that will measure it.
        ScaffoldTrainer(teacher, arguments(name, seed=0), splits, None, processor).train().save_pretrained(folder)
    return LearnedExplainer.from_pretrained(folder)


def teach(data: Path, name: str, explainer: str) -> dict:
    teacher, processor, splits = setting(data, name)
    return simulate(teacher, splits, find_explainer(data, name, explainer), processor, args=arguments(name))


def match_marks(data: Path, name: str, explainer: str, split: str) -> dict:
    (teacher, processor, _), (folder, columns, count) = setting(data, name), MARKED[name]
    rows = Dataset.from_parquet(str(data / folder / f"{split}.parquet"))
    rows = Dataset.from_dict({new: rows[old][:] for new, old in columns.items()})
    args = arguments(name, test_examples=count)
    return plausibility(teacher, rows, find_explainer(data, name, explainer), processor, args)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", choices=TABLE, default=list(TABLE))
    options.add_argument("--explainers", nargs="+", help="by default, all that the table has for a set")
    options, rows = options.parse_args(), []
    for name in options.sets:
        for explainer in options.explainers or TABLE[name][1]:
            row = remembered(f"simulability_{name}_{explainer}", partial(teach, options.data, name, explainer))
            if name in MARKED and explainer in ("attention", "learned"):
                compute = partial(match_marks, options.data, name, explainer, options.split)
                row |= remembered(f"plausibility_{name}_{explainer}_{options.split}", compute)
            quartiles = " to ".join(f"{value:.3f}" for value in row["quartiles"])
            rows.append(row | {"set": name, "explainer": explainer, "quartiles": quartiles})
    shown = ["simulability", "quartiles", "validation_simulability", "plausibility", "pair_plausibility"]
    print_table(rows, ["set", "explainer", *shown])


if __name__ == "__main__":
    main()
