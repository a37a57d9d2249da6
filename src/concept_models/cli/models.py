"""Loading models for the commands, with a user's mistakes as plain messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerBase

from ..errors import InputError
from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import (
    ConceptPreTrainedModel,
    ModelForConceptClassification,
    RobertaForConceptClassification,
)
from ..models.saving import find_tokenizer

Loaded = tuple[ConceptPreTrainedModel, PreTrainedTokenizerBase]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    path = Path(name)
    if path.exists() and not (path / "config.json").is_file():
        raise InputError(f"{name} is not a model's folder: there is no config.json in it.")
    if not path.exists() and (name.startswith((".", "~", "/")) or name.count("/") > 1):
        raise InputError(f"There is no model at {name}: no such folder.")
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        where = "" if path.exists() else " It is not a folder here, so it was taken for a Hub id."
        raise InputError(f"Cannot load the model {name}.{where} {str(error).strip().splitlines()[0]}") from error


def _with_tokenizer(model: ConceptPreTrainedModel, name: str) -> Loaded:
    if model._tokenizer is None:
        model._tokenizer = find_tokenizer(name)
    if model._tokenizer is None:
        raise InputError(f"{name} has no tokenizer. Save the model's tokenizer in the same folder.")
    return model, model._tokenizer


def load_trained(name: str) -> Loaded:
    with _loading(name):
        if not isinstance(AutoConfig.from_pretrained(name, trust_remote_code=False), ConceptHeadConfig):
            raise InputError(
                f"{name} is not a concept model. Train one on it: concept-models train DATA --model {name}"
            )
        model = AutoModel.from_pretrained(name, trust_remote_code=False)
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        return _with_tokenizer(model.to(device), name)


def load_untrained(name: str, **settings: Any) -> Loaded:
    """A new concept head, with these fields of its configuration, on the encoder `name`."""
    settings = {key: value for key, value in settings.items() if value is not None}
    with _loading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if isinstance(config, ConceptHeadConfig):
            raise InputError(f"{name} is a concept model already. Give an encoder, or see concept-models enhance.")
        if config.model_type == "roberta":
            model = RobertaForConceptClassification.from_pretrained(name, **settings)
        else:
            model = ModelForConceptClassification.from_backbone(name, **settings)
        return _with_tokenizer(model, name)


def reads_pairs(model: ConceptPreTrainedModel) -> bool:
    return bool((model.config.training_summary or {}).get("text_pairs"))
