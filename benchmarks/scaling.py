"""Time and peak memory of the commands as a file grows tenfold.

python benchmarks/scaling.py --data DIR --model google/bert_uncased_L-2_H-128_A-2
"""

import tempfile
from pathlib import Path

import pandas as pd
from common import parser, print_table, run_command

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=10_000, help="of the smaller file")
    arguments.add_argument("--trained", help="only explain, with this model")
    options, results = arguments.parse_args(), []
    reviews = pd.read_parquet(options.data / "cebab" / "train.parquet", columns=["text", "label"])
    with tempfile.TemporaryDirectory() as folder:
        for rows in (options.rows, 10 * options.rows):
            data, model = Path(folder, f"{rows}.csv"), options.trained or Path(folder, str(rows))
            reviews.sample(rows, replace=True, random_state=0).to_csv(data, index=False)
            # A judge reads a sample of a fixed size, so its time would only flatter the ratio.
            train = ["train", data, "--model", options.model, "--output", model, "--judge", "none"]
            explain = ["explain", model, "--input", data, "--output", data.with_suffix(".parquet")]
            commands = [explain] if options.trained else [train, explain]
            results += [{"command": command[0], "rows": rows, **run_command(*command)} for command in commands]
    print_table(results, ["command", "rows", "seconds", "peak_mb"])
