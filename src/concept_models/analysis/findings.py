"""What a model finds in a chunk of texts, as numbers alone, and the folder that keeps them for later questions."""

import logging
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import constants
from transformers import PreTrainedTokenizerBase

from ..data.encoded import EncodedDataset, plain_rows
from ..inference.clause_table import Clause, cut_clauses
from ..inference.explanation import SIDES
from ..inference.ignoring import as_trained
from ..inference.presence import find_present
from ..inference.reader import ModelReader, read_texts
from ..inference.tokenized import TokenizedTexts
from ..inference.words import lower_words
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.placement import Inputs
from ..storage.fingerprints import fingerprint, prediction_fingerprint
from ..storage.writing import whole_file

logger = logging.getLogger(__name__)

FINDINGS_FORMAT_VERSION = 3
NO_CLAUSE = -1
TYPICAL_WORDS = range(4, 16)
# Without "other", a clause goes to its nearest concept, however far. Below this cosine, it is about something else.
LEAST_TOPIC_FIT = 0.25

_UNREADABLE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)  # of a file that is absent or damaged


@dataclass(frozen=True)
class Findings:
    """The fields after the first two go by clause."""

    activations: np.ndarray  # (texts, concepts)
    holders: np.ndarray  # (texts, concepts): the clause in which each is most active, or `NO_CLAUSE`
    places: np.ndarray  # (clauses, 4): its row, which text of a pair, and its first and last character
    words: np.ndarray  # how many it has
    concepts: np.ndarray  # the one that is most active in it
    is_covered: np.ndarray  # whether it holds any concept
    merits: np.ndarray  # highest for the best example of its concept

    def text(self, rows: EncodedDataset, clause: int) -> str:
        row, side, start, end = self.places[clause].tolist()
        return rows.inputs[SIDES[side]][row][start:end]


def merit_as_example(clause: Clause, activations: np.ndarray, top_words: list[str]) -> float:
    """A top word counts most, and then a length that is quickly read. The strongest clause is often a stray one."""
    top_word_share = len(set(lower_words(clause.text)).intersection(top_words)) / len(clause.words)
    purity = activations.max() / (activations.sum() or 1)
    plainness = purity * (activations.max() ** 0.2 / 2 + top_word_share)
    return 4 * (top_word_share > 0) + 2 * (len(clause.words) in TYPICAL_WORDS) + min(1.9, plainness)


def topic_fits(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, clauses: list[str]) -> np.ndarray:
    """(clauses,) the cosine to the nearest topic. It is measured only for an older head that has no "other"."""
    fits = np.ones(len(clauses))
    if not (clauses and hasattr(model, "topics") and model.config.other_topic is None):
        return fits
    reader, texts = ModelReader(model), TokenizedTexts(plain_rows(clauses), as_trained(tokenizer, model.config))

    def nearness(batch: list[int], inputs: Inputs) -> torch.Tensor:
        nearest = model.topics.nearness(reader.read_batch(batch, inputs)).amax(-1).cpu()
        votes = model.votes(inputs)
        return (nearest * votes).sum(1) / votes.sum(1).clamp_min(1e-6)

    for rows, found in reader.in_batches(texts, range(len(texts)), None, nearness):
        fits[rows] = found.numpy()
    return fits


def find(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, rows: EncodedDataset) -> Findings:
    config = model.config
    readings = dict(enumerate(read_texts(model, tokenizer, rows.inputs["text"], rows.inputs.get("text_pair"))))
    found = list(cut_clauses(readings))
    clauses = [clause for clause, _ in found]
    in_clauses = np.array([activations for _, activations in found]).reshape(-1, config.num_concepts)
    concepts, top_words = in_clauses.argmax(1), config.concept_words or [[]] * config.num_concepts
    is_near = topic_fits(model, tokenizer, [clause.text for clause in clauses]) >= LEAST_TOPIC_FIT

    def place(clause: Clause) -> tuple[int, int, int, int]:
        side = readings[clause.row].words.spans[clause.words.start, 0]
        return clause.row, side, clause.offset, clause.offset + len(clause.text)

    holders = np.full((len(rows), config.num_concepts), NO_CLAUSE, dtype=np.int32)
    for row, of_row in groupby(range(len(clauses)), key=lambda at: clauses[at].row):
        own = list(of_row)
        holders[row] = own[0] + in_clauses[own].argmax(0)
    return Findings(
        activations=np.array([reading.activations for reading in readings.values()], dtype=np.float32),
        holders=holders,
        places=np.array(list(map(place, clauses)), dtype=np.int32).reshape(-1, 4),
        words=np.array([len(clause.words) for clause in clauses], dtype=np.int32),
        concepts=concepts.astype(np.int32),
        is_covered=find_present(in_clauses, config).any(1) & is_near,
        merits=np.array(
            [merit_as_example(*each, top_words[concept]) for each, concept in zip(found, concepts, strict=True)],
            dtype=np.float32,
        ),
    )


class Finder:
    """With `cache`, each chunk's findings go to a file that is named after its texts and the model."""

    def __init__(self, model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, cache: bool) -> None:
        self.model, self.tokenizer = model, as_trained(tokenizer, model.config)
        self._folder, self._has_announced = None, False
        if cache:
            config = model.config
            described = config.concept_words, config.concept_thresholds, config.other_concepts
            identity = fingerprint(FINDINGS_FORMAT_VERSION, prediction_fingerprint(model, self.tokenizer), described)
            self._folder = Path(constants.HF_HOME, "concept-models", "findings", identity[:24])

    def __call__(self, rows: EncodedDataset) -> Findings:
        if self._folder is None:
            return find(self.model, self.tokenizer, rows)
        path = self._folder / fingerprint(rows.inputs)[:24]
        with suppress(*_UNREADABLE), path.open("rb") as file:
            return Findings(**np.load(file))
        findings = find(self.model, self.tokenizer, rows)
        self._keep(findings, path)
        return findings

    def _keep(self, findings: Findings, path: Path) -> None:
        folder = path.parent
        try:
            with whole_file(path) as draft, draft.open("wb") as file:
                np.savez_compressed(file, **vars(findings))
        except OSError as error:
            logger.warning(f"The next question will read the texts again, since {folder} cannot be written: {error}")
            self._folder = None
            return
        if not self._has_announced:
            logger.info(f"For later questions, the concepts found are kept in {folder}. No text is; see --no-cache.")
        self._has_announced = True
