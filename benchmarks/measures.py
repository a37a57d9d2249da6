"""Measures that need more than a model and its data: CEBaB's edits, a second seed, or a control."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from concept_models.explaining.evidence import WordCounts
from concept_models.explaining.reading import Reading
from concept_models.metrics.concepts import is_filler
from concept_models.metrics.evaluation import coherence


def aspect_accuracy(rows: pd.DataFrame, weighted_activations: np.ndarray) -> float:
    """How well the concept that an edit moves most tells which aspect was edited. Chance is .25.

    Concepts are mapped to aspects on half of the original reviews and scored on the other half, both ways round; the
    result is the mean recall of the four aspects. weighted_activations: (rows, concepts)
    """
    originals = pd.Series(rows.index[rows.is_original], rows.original_id[rows.is_original])
    edits = rows[~rows.is_original & rows.original_id.isin(originals.index)]
    changes = weighted_activations[edits.index] - weighted_activations[originals[edits.original_id]]
    moved, aspect = np.abs(changes).argmax(1), pd.factorize(edits.edit_type, sort=True)[0]
    half, guess = pd.factorize(edits.original_id, sort=True)[0] % 2, np.zeros_like(aspect)
    for side in (0, 1):
        counts = np.zeros((weighted_activations.shape[1], 4))
        np.add.at(counts, (moved[half == side], aspect[half == side]), 1)
        guess[half != side] = (counts / counts.sum(0)).argmax(1)[moved[half != side]]
    return float(np.mean([(guess[aspect == each] == each).mean() for each in range(4)]))


def stability(first: np.ndarray, second: np.ndarray) -> float:
    """The mean correlation of two runs' activations (texts, concepts), optimally matched. A dropped concept has 0."""
    unit = [(run - run.mean(0)) / (run.std(0) + 1e-9) for run in (first, second)]
    correlations = unit[0].T @ unit[1] / len(first)
    return float(correlations[linear_sum_assignment(correlations, maximize=True)].mean())


def hashed_coherence(readings: list[Reading], buckets: int = 20) -> float | None:
    """The coherence of nonsense: concepts made by hashing the content words."""

    def hashed(reading: Reading) -> Reading:
        attention = np.zeros((len(reading.words), buckets), dtype=np.float32)
        for index, word in enumerate(reading.words.strings()):
            attention[index, zlib.crc32(word.lower().encode()) % buckets] = not is_filler(word)
        return replace(reading, attention=attention)

    return coherence(readings, WordCounts(map(hashed, readings)), range(buckets))["coherence"]
