"""Build the folder that the benchmarks take as `--data`, from the sets' public repositories. It needs git.

python benchmarks/build_data.py --data DIR

Most of these sets may not be redistributed, so keep DIR out of any repository.
"""

import argparse
import shutil
import subprocess
from pathlib import Path

import pandas as pd
from datasets import ClassLabel, Dataset, Image
from sources import SOURCES, Source, Splits

KEEP_REPEATS = ("cebab",)  # or an edit could lose its original
LABELS_AS_TEXT = ("airline", "hwu", "tweets_es")  # as in a file that a user would bring


def check_out(source: Source, checkouts: Path) -> Path:
    folder = checkouts / source.repository
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        address = f"https://github.com/{source.repository}"
        subprocess.run(["git", "clone", "--filter=blob:none", "--no-checkout", address, draft], check=True)
        subprocess.run(["git", "-C", draft, "checkout", source.commit or "HEAD"], check=True)
        draft.rename(folder)
    return folder


def without_repeats(splits: Splits, keep_own_repeats: bool) -> Splits:
    """No text is in two splits, whatever its case, spacing and punctuation. The test copy is the one that is kept."""
    seen: set[str] = set()
    kept = {}
    for name in ("test", "validation", "train"):
        rows = splits[name].reset_index(drop=True)
        if "image" not in rows:
            texts = rows.text if "text" in rows else rows.source + rows.translation
            keys = pd.Series(["".join(filter(str.isalnum, text.casefold())) for text in texts])
            rows = rows[~keys.isin(seen) & (keep_own_repeats | ~keys.duplicated())]
            seen.update(keys)
        kept[name] = rows
    return kept


def build(name: str, checkouts: Path, data: Path) -> None:
    source = SOURCES[name]
    splits = without_repeats(source.read(check_out(source, checkouts)), name in KEEP_REPEATS)
    (data / name).mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        is_numbered = "label" in rows and name not in LABELS_AS_TEXT
        dataset = Dataset.from_pandas(rows.drop(columns=["label"] if is_numbered else []), preserve_index=False)
        if is_numbered:
            labels = ClassLabel(names=source.label_names or sorted(set(splits["train"].label)))
            dataset = dataset.add_column("label", labels.str2int(rows.label.tolist())).cast_column("label", labels)
        if "image" in rows:
            dataset = dataset.cast_column("image", Image())
        dataset.to_parquet(data / name / f"{split}.parquet")
    print(name, {split: len(rows) for split, rows in splits.items()})


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--data", type=Path, required=True)
    arguments.add_argument("--sets", nargs="+", default=list(SOURCES), choices=SOURCES)
    options = arguments.parse_args()
    for name in options.sets:
        build(name, options.data / "_checkouts", options.data)
