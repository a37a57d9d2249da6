"""How well a stand-in agrees with its classifier, beside a black-box student on the same encoder and targets.

python benchmarks/mimicry.py --data DIR --classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english
"""

from dataclasses import replace
from pathlib import Path

from common import black_box, make_trainer, parser, print_table, remembered

from concept_models.data.labels import SINGLE_LABEL, Task
from concept_models.data.loading import load_unlabelled
from concept_models.scaffolding.mimicking import label_with, measure_agreement
from concept_models.scaffolding.teacher_reader import load_teacher

VALIDATION_ROWS = 150


def labelled(options, name: str) -> tuple[dict, Task]:
    """The classifier's answers are remembered, since they take longer than the training."""
    texts = load_unlabelled(options.data / options.set)
    sizes = {"train": options.train_rows, "validation": VALIDATION_ROWS, "test": options.test_rows}
    chosen = {split: texts[options.split if split == "test" else split] for split in sizes}
    drawn = {
        split: rows.select(range(len(rows))[:: max(1, len(rows) // sizes[split])]) for split, rows in chosen.items()
    }

    def ask() -> dict:
        splits, task = label_with(*load_teacher(options.classifier), drawn, seed=0)
        answers = {
            split: {"labels": rows.labels, "probabilities": rows.probabilities} for split, rows in splits.items()
        }
        return answers | {"names": task.label_names}

    answers = remembered(f"answers_{name}", ask)
    splits = {split: replace(rows, **answers[split]) for split, rows in drawn.items()}
    return splits, Task(SINGLE_LABEL, tuple(answers["names"]))


def run(options, name: str, student: str) -> dict:
    splits, task = labelled(options, name)
    if student == "black box":
        trainer = make_trainer(splits, task, options.model, context="text")
        return {"agreement": black_box(trainer, splits["test"])["accuracy"]}
    trainer = make_trainer(splits, task, options.model, context=student)
    trainer.train()
    result = measure_agreement(trainer.predict(splits["test"]).predictions, splits["test"], task)
    config = trainer.model.config
    return result | {
        "training texts": len(splits["train"]),
        "names": [config.topic_names[t] for t in config.live_topics],
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--classifier", required=True)
    arguments.add_argument("--set", default="cebab")
    arguments.add_argument("--train-rows", type=int, default=2000)
    arguments.add_argument("--test-rows", type=int, default=800)
    students = ["clause", "text", "black box"]
    arguments.add_argument(
        "--students", nargs="+", default=students, choices=students, help="a context, or no concepts"
    )
    options, rows = arguments.parse_args(), []
    name = f"{Path(options.classifier).name}_{options.set}_{options.train_rows}_{options.test_rows}_{options.split}"
    for student in options.students:
        key = f"{Path(options.model).name}_mimic_{name}_{student}".replace(" ", "-")
        rows.append({"student": student, **remembered(key, lambda student=student: run(options, name, student))})
    print_table(rows, ["student", "training texts", "texts", "agreement", "baseline"])


if __name__ == "__main__":
    main()
