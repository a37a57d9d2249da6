"""Time, peak memory and the prediction as one text grows from 10,000 to 100,000 words.

python benchmarks/long_texts.py MODEL
"""

import resource
import sys
import time
from importlib.resources import files
from itertools import cycle, islice

import pandas as pd
from common import print_table
from transformers import pipeline

explain = pipeline("concept-classification", model=sys.argv[1])
words = " ".join(pd.read_csv(files("concept_models.data") / "sample_reviews.csv").text).split()
rows = []
for count in (100, 10_000, 30_000, 100_000):
    start = time.perf_counter()
    explanation = explain(" ".join(islice(cycle(words), count)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024  # Linux counts in kilobytes
    rows.append({"words": count, "seconds": time.perf_counter() - start, "peak_mb": peak, **explanation})
print_table(rows, ["words", "seconds", "peak_mb", "label", "score"])
