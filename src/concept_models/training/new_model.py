"""A new concept model, on a pretrained encoder that can read the texts."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import regex
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerBase

from ..data.labelling import adopt_task
from ..errors import InputError
from ..inference.words import is_english, lower_words
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import (
    ConceptPreTrainedModel,
    ModelForConceptClassification,
    RobertaForConceptClassification,
)
from ..models.saving import find_tokenizer

logger = logging.getLogger(__name__)

DEFAULT_ENCODER = "sentence-transformers/all-distilroberta-v1"  # a sentence encoder, whose untuned layers know topics
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS, SAMPLE_CHARACTERS = 1000, 1000
# An English vocabulary has single letters of many scripts: BERT's has about 1,700 such tokens among 30,000.
LEAST_TOKENS, LEAST_SHARE = 2500, 0.1
LEAST_KNOWN_SHARE = 0.6  # English sets have .75 or more, and Spanish, German and Romanian ones under .5

_LATIN = regex.compile(r"\p{Latin}")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)


def new_model(encoder: str, **settings: Any) -> ConceptPreTrainedModel:
    """`settings` are fields of the configuration. Those that are `None` keep their defaults.

    `encoder` may also be a model of topics alone.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    config = AutoConfig.from_pretrained(encoder, trust_remote_code=False)
    if isinstance(config, ConceptHeadConfig) and not config.has_labels and settings.get("has_labels", True):
        return _with_labels(encoder, settings)
    if isinstance(config, ConceptHeadConfig):
        raise InputError(f"{encoder} is a concept model already. Give an encoder, or see concept-models enhance.")
    if config.model_type == "roberta":
        return RobertaForConceptClassification.from_pretrained(encoder, **settings)
    return ModelForConceptClassification.from_backbone(encoder, **settings)


def _with_labels(name: str, settings: dict[str, Any]) -> ConceptPreTrainedModel:
    if given := settings.keys() - {"problem_type", "id2label", "label2id"}:
        raise InputError(f"{name} has its topics already, so {min(given)} cannot be set.")
    model = AutoModel.from_pretrained(name, trust_remote_code=False)
    adopt_task(model, settings)
    return model


def choose_encoder(given: str | os.PathLike | None, texts: Sequence[str]) -> str:
    if given is not None:
        return str(given)
    if _in_another_script(texts) is None and not _in_another_language(texts):
        return DEFAULT_ENCODER
    logger.info(f"Most texts are not in English, so the encoder is {MULTILINGUAL_ENCODER}.")
    return MULTILINGUAL_ENCODER


def require_script(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> None:
    """Refuse an encoder that cannot read most of the texts, since its topics would be nonsense."""
    if (example := _in_another_script(texts)) is None:
        return
    pieces = tokenizer.decode([[token] for token in range(len(tokenizer))])
    if sum(bool(_NOT_LATIN.search(piece)) for piece in pieces) < min(LEAST_TOKENS, LEAST_SHARE * len(pieces)):
        raise InputError(
            f"The encoder knows only the Latin script, and most texts are in another, such as {example[:30]!r}. "
            f"Choose one that reads it, for instance with --model {MULTILINGUAL_ENCODER}"
        )


def _sample(texts: Sequence[str]) -> list[str]:
    spaced = texts[:: max(1, len(texts) // SAMPLE_TEXTS)]
    return [text[:SAMPLE_CHARACTERS] for text in spaced if isinstance(text, str)]


def _in_another_language(texts: Sequence[str]) -> bool:
    """Terse English lacks words such as "the" too, but the default encoder still knows most of its words whole."""
    sample = _sample(texts)
    words = [word for text in sample for word in lower_words(text) if word.isalpha()]
    if not words or is_english(sample) or (tokenizer := find_tokenizer(DEFAULT_ENCODER)) is None:
        return False
    known = sum(len(tokenizer.tokenize(f" {word}")) == 1 for word in words)
    return known < LEAST_KNOWN_SHARE * len(words)


def _in_another_script(texts: Sequence[str]) -> str | None:
    """One of the texts, if most are not in the Latin script."""
    sample = _sample(texts)
    foreign = [text for text in sample if len(_NOT_LATIN.findall(text)) > len(_LATIN.findall(text))]
    return foreign[0] if len(foreign) > len(sample) / 2 else None
