"""This library beside the others that a user would weigh, on cebab, with one encoder and one set of training texts.

pip install bertopic
python benchmarks/rivals.py --data DIR --train-rows 3000
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import load, make_trainer, parser, print_table, remembered
from measures import aspect_accuracy, aspect_auc, edit_leakage
from rival_models import RIVALS


def run(options, name: str) -> dict:
    splits, task = load(options.data / "cebab", options.train_rows)
    tables = {split: pd.read_parquet(options.data / "cebab" / f"{split}.parquet") for split in splits}
    scored = tables[options.split]
    trainer = make_trainer(splits, task, options.model, context="clause" if name == "concept-models" else "text")
    aspects = tables["train"].drop_duplicates("text").set_index("text").loc[splits["train"]["text"][:]]
    rival = RIVALS[name](trainer, aspects)

    texts = scored.text.tolist()
    activations, matched = rival.activate(texts), rival.activate(tables["validation"].text.tolist())
    result = {"concepts": int((activations.std(0) > 0).sum())}
    result["accuracy"] = float(np.mean(rival.predict(activations) == scored.label))
    result["aspect_accuracy"] = aspect_accuracy(scored, activations * rival.strengths)
    result["aspect_auc"] = aspect_auc(
        tables["validation"], matched * rival.strengths, scored, activations * rival.strengths
    )
    if rival.read is not None:
        result["edit_leakage"] = edit_leakage(scored, rival.read(texts), rival.strengths)
    return result


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rivals", nargs="+", default=list(RIVALS), choices=RIVALS)
    arguments.add_argument("--train-rows", type=int)
    options, rows = arguments.parse_args(), []
    for name in options.rivals:
        key = f"{Path(options.model).name}_rival_{options.train_rows or 'all'}_{options.split}_{name}"
        key = key.replace(",", "").replace(" ", "-")
        rows.append({"model": name, **remembered(key, partial(run, options, name))})
    print_table(rows, ["model", "concepts", "accuracy", "aspect_accuracy", "aspect_auc", "edit_leakage"])


if __name__ == "__main__":
    main()
