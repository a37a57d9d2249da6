"""Measuring a model on a data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax
from transformers import PreTrainedTokenizerBase

from ..concepts.evidence import WordCounts
from ..concepts.importance import concept_strengths, importance_shares
from ..data.labels import MULTI_LABEL, SINGLE_LABEL
from ..inference.explanation import shown_words
from ..inference.reader import read_texts
from ..inference.reading import Reading
from ..inference.words import is_punctuation
from ..models.encoding import FrozenStates
from ..models.modeling_concept import ConceptPreTrainedModel
from ..progress import progress_bar
from .basis import Basis, find_basis
from .concepts import Coherence, DeletionRatio, EffectiveConcepts, FillerShare, Robustness
from .leakage import leakage, sentences, with_swapped_sentence
from .perturbing import nearest_words, real_words, rewrite, with_synonyms, with_typos

MAX_KEPT_TEXTS = 10_000
MAX_KEPT_CHARACTERS = 10_000_000
# Each perturbation runs the encoder again, so it takes a smaller sample.
MAX_PERTURBED_TEXTS = 500
MAX_PERTURBED_WORDS = 30_000
THESAURUS_WORDS = 5000

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Survey:
    """A model's outputs on a whole data set, and its full readings of a random sample."""

    logits: np.ndarray  # (texts, labels)
    activations: np.ndarray  # (texts, concepts)
    sample: dict[int, Reading]  # by row, in random order
    basis: Basis | None = None  # of the figures that `measure` gave with it

    @property
    def readings(self) -> list[Reading]:
        return list(self.sample.values())


def survey(
    model: ConceptPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    texts: Sequence[str],
    pairs: Sequence[str] | None,
    frozen_states: FrozenStates | None = None,
) -> Survey:
    order = np.random.default_rng(0).permutation(len(texts))[:MAX_KEPT_TEXTS]
    size = np.searchsorted(np.cumsum([len(texts[row]) for row in order]), MAX_KEPT_CHARACTERS) + 1
    sample: dict = dict.fromkeys(order[:size].tolist())
    logits, activations = [], []
    readings = read_texts(model, tokenizer, texts, pairs, frozen_states)
    for row, reading in enumerate(progress_bar("Measuring", readings, total=len(texts), unit="text")):
        logits.append(reading.logits)
        activations.append(reading.activations)
        if row in sample:
            sample[row] = reading
    return Survey(np.array(logits), np.array(activations), sample)


def coherence(readings: Sequence[Reading], counts: WordCounts, concepts: Sequence[int]) -> Metrics:
    """C_V of each concept's top ten words."""
    texts = [[word.lower() for word in reading.words.strings() if not is_punctuation(word)] for reading in readings]
    return Coherence().compute(texts=texts, topics=[[word for word, _ in counts.top_words(c, 10)] for c in concepts])


def decided_by_topics(model: ConceptPreTrainedModel, activations: np.ndarray) -> float | None:
    """The share of predictions that change when each concept gets the mean weights of its side, or of all concepts.

    activations: (texts, concepts). A regression's prediction always changes, so it has no such share.
    """
    config, live = model.config, model.config.live_concepts
    if model.problem_type not in (SINGLE_LABEL, MULTI_LABEL):
        return None
    weight, bias = (part.detach().cpu().numpy() for part in model.contribution_weights())
    sides = np.array(config.concept_sides or [0] * config.num_concepts)[live]
    share_side = sides[:, None] == sides  # (concepts, concepts)
    own, mean = weight[:, live], weight[:, live] @ (share_side / share_side.sum(0))
    before, after = (activations[:, live] @ each.T + bias for each in (own, mean))
    if model.problem_type == SINGLE_LABEL:
        return float(np.mean(before.argmax(1) != after.argmax(1)))
    return float(((before > 0) != (after > 0)).any(1).mean())


def concept_metrics(model: ConceptPreTrainedModel, found: Survey) -> Metrics:
    """How much the topics decide, effective concepts, filler share and coherence."""
    metrics = EffectiveConcepts().compute(importances=importance_shares(model, found.activations).tolist())
    metrics["decided_by_topics"] = decided_by_topics(model, found.activations)
    counts = WordCounts(found.readings)
    if not counts.attention:
        return metrics
    weights = np.array(list(counts.attention.values())) @ concept_strengths(model)
    words = list(counts.attention)
    occurrences = [counts.occurrences[word] for word in words]
    metrics |= FillerShare().compute(words=words, occurrences=occurrences, weights=weights.tolist())
    return metrics | coherence(found.readings, counts, model.config.live_concepts)


def measure(
    model: ConceptPreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    rows: Mapping[str, list],
    is_agreement: bool = False,
    frozen_states: FrozenStates | None = None,
) -> tuple[Survey, Metrics]:
    """The metrics that one pass over the columns `text`, `text_pair` and `label` gives. The last two are optional.

    The task's are on the rows that the model was not trained on.
    """
    found = survey(model, tokenizer, rows["text"], rows.get("text_pair"), frozen_states)
    basis = find_basis(model, len(rows["text"]), rows["text"], rows.get("text_pair"), is_agreement)
    task = basis.metrics(found.logits, rows["label"], model.problem_type) if "label" in rows else {}
    return replace(found, basis=basis), {**task, **concept_metrics(model, found)}


def perturbation_metrics(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, found: Survey) -> Metrics:
    """The deletion ratio, leakage, and robustness to typos and to synonyms."""
    readings = found.readings[:MAX_PERTURBED_TEXTS]
    readings = readings[: np.searchsorted(np.cumsum([len(r.words) for r in readings]), MAX_PERTURBED_WORDS) + 1]
    random, strengths = np.random.default_rng(0), concept_strengths(model)

    def reread(rows: list[list[str]]) -> Iterator[Reading]:
        texts, *pairs = zip(*rows, strict=True)
        return read_texts(model, tokenizer, texts, pairs[0] if pairs else None)

    def robustness(rows: list[list[str]]) -> float | None:
        after = [(reading.activations * strengths).tolist() for reading in reread(rows)]
        before = [(reading.activations * strengths).tolist() for reading in readings]
        return Robustness().compute(predictions=after, references=before)["robustness"]

    common = [word for word, _ in WordCounts(found.readings).occurrences.most_common(THESAURUS_WORDS)]
    synonyms = nearest_words(common, tokenizer, model.get_input_embeddings().weight)
    metrics: Metrics = {
        "robustness_typos": robustness([with_typos(reading.words, random) for reading in readings]),
        "robustness_synonyms": robustness([with_synonyms(reading.words, synonyms, random) for reading in readings]),
    }
    metrics["leakage"] = _swap_leakage(readings, reread, strengths)
    supported = [(reading, words) for reading in readings if (words := _supporting_words(model, reading))]
    if not supported:
        return {"deletion_ratio": None, **metrics}

    def falls(deleted: list[list[int]]) -> list[float]:
        rows = [rewrite(r.words, dict.fromkeys(words, "")) for (r, _), words in zip(supported, deleted, strict=True)]
        pairs = zip(supported, reread(rows), strict=True)
        return [_fall(model, before.logits, after.logits) for (before, _), after in pairs]

    chance = [random.permutation(real_words(reading.words))[: len(words)].tolist() for reading, words in supported]
    ratio = DeletionRatio().compute(concept_falls=falls([words for _, words in supported]), random_falls=falls(chance))
    return ratio | metrics


def _swap_leakage(
    readings: Sequence[Reading], reread: Callable[[list[list[str]]], Iterator[Reading]], strengths: np.ndarray
) -> float | None:
    """Each text of several sentences gets one of the next such text's."""
    several = [reading for reading in readings if len(sentences(reading.words)) > 1]
    if len(several) < 2:
        return None
    random, donors = np.random.default_rng(0), [*several[1:], several[0]]
    rows = [with_swapped_sentence(own.words, other.words, random) for own, other in zip(several, donors, strict=True)]
    return leakage(zip(several, reread(rows), strict=True), strengths)


def _supporting_words(model: ConceptPreTrainedModel, reading: Reading) -> list[int]:
    """The highlighted words of the concept that adds most to the top label. Regression has no label to support."""
    contributions = (
        model.contribution_weights()[0][reading.logits.argmax()].detach().cpu().numpy() * reading.activations
    )
    if model.problem_type not in (SINGLE_LABEL, MULTI_LABEL) or contributions.max() <= 0:
        return []
    return sorted(set(shown_words(reading, int(contributions.argmax()))) & set(real_words(reading.words)))


def _fall(model: ConceptPreTrainedModel, before: np.ndarray, after: np.ndarray) -> float:
    probabilities = softmax if model.problem_type == SINGLE_LABEL else expit
    return float((probabilities(before) - probabilities(after))[before.argmax()])
