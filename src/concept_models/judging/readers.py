"""The two small models with which the local judge reads: a sentence encoder, and an entailment model."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from ..devices import usual_device
from ..errors import JudgeError
from ..inference.batching import batches_by_length, pad_inputs
from ..progress import progress_bar
from ..storage.folders import find_file

MAX_TOKENS = 128
TOKENS_AT_ONCE = 1024
LONG_READING = 30  # batches
# What an encoder's vectors of these have in common says nothing of any subject.
UNRELATED_TEXTS = (
    *("tax returns", "a broken ankle", "jazz piano", "garden tools", "the printer is offline", "volcanoes"),
    *("she missed the last train", "wedding dresses", "the referee blew his whistle", "chess openings", "soap"),
    *("prices rose in March", "a quiet village", "our cat sleeps all day", "election results", "he writes poems"),
    *("the paint is still wet", "prime numbers", "we sailed at dawn", "school uniforms", "it may snow", "olive oil"),
    *("they signed the contract", "ancient coins", "please close the window", "hair colour", "I forgot my keys"),
    *("the bridge was built in stone", "vaccines", "you sing very well", "satellite orbits", "the court adjourned"),
)


def _near_distances_only(attention: Any, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """DeBERTa scores each token against 512 distances. Leaving out those that no text reaches changes only the time."""
    distances = kwargs["rel_embeddings"]  # (2 * farthest, hidden), with the distance 0 in the middle
    farthest = len(distances) // 2
    attention.pos_ebd_size = reach = min(args[0].shape[1], farthest)
    return args, kwargs | {"rel_embeddings": distances[farthest - reach : farthest + reach]}


class _SmallModel:
    def __init__(self, auto_class: Any, name: str | os.PathLike) -> None:
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(name)
            model = auto_class.from_pretrained(name, dtype=torch.float32, use_safetensors=True, use_kernels=False)
        except (OSError, ValueError) as error:
            raise JudgeError(f"The local judge cannot load {name}: {str(error).splitlines()[0]}") from error
        self._model = model.to(usual_device()).eval()

    def _run(self, *columns: list[str]) -> Iterator[tuple[list[int], torch.Tensor, torch.Tensor]]:
        """Each batch's rows, the model's first output for them, and their attention mask."""
        if not columns[0]:
            return
        encoded = self._tokenizer(*columns, truncation=True, max_length=MAX_TOKENS)
        batches = batches_by_length([len(ids) for ids in encoded["input_ids"]], TOKENS_AT_ONCE)
        for batch in progress_bar("The judge reads", batches, unit="batch", disable=len(batches) < LONG_READING):
            rows = {name: [values[at] for at in batch] for name, values in encoded.items()}
            inputs = pad_inputs(rows, self._tokenizer.pad_token_id)
            with torch.inference_mode():
                output = self._model(**{name: values.to(self._model.device) for name, values in inputs.items()})
            yield batch, output[0].cpu(), inputs["attention_mask"]


def _read_settings(name: str | os.PathLike, file: str) -> dict[str, Any]:
    """A file that sentence-transformers saves beside a model. Empty if this model has none."""
    path = find_file(name, file)
    return json.loads(Path(path).read_bytes()) if path else {}


class Embedder(_SmallModel):
    """Knows what a text is about, but puts "fast service" next to "slow service".

    With `centred`, unrelated texts get a cosine near 0. Some encoders give them .8.
    """

    def __init__(self, name: str | os.PathLike, centred: bool = False) -> None:
        super().__init__(AutoModel, name)
        self._pooling = _read_settings(name, "1_Pooling/config.json")
        settings = _read_settings(name, "config_sentence_transformers.json")
        self._prompt = (settings.get("prompts") or {}).get(settings.get("default_prompt_name") or "query", "")
        self._vectors: dict[str, np.ndarray] = {}
        self._middle = self._unit_vectors(UNRELATED_TEXTS).mean(0) if centred else 0

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors (texts, hidden). Each distinct text is encoded once."""
        vectors = self._unit_vectors(texts) - self._middle
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)

    def _unit_vectors(self, texts: Sequence[str]) -> np.ndarray:
        new = sorted(set(texts) - self._vectors.keys())
        for batch, states, mask in self._run([self._prompt + text for text in new]):
            vectors = F.normalize(self._pool(states, mask)).numpy()
            self._vectors.update(zip((new[at] for at in batch), vectors, strict=True))
        return np.array([self._vectors[text] for text in texts]).reshape(len(texts), self._model.config.hidden_size)

    def _pool(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """(texts, tokens, hidden) -> (texts, hidden), in the way that the encoder was trained."""
        mode = self._pooling.get("pooling_mode")
        if mode == "cls" or self._pooling.get("pooling_mode_cls_token"):
            return states[:, 0]
        if mode == "lasttoken" or self._pooling.get("pooling_mode_lasttoken"):
            return states[torch.arange(len(states)), mask.sum(1) - 1]
        return (states * mask[..., None]).sum(1)


class Entailment(_SmallModel):
    """Understands "not", but only in English. `hypothesis` turns a name into the claim that is tested."""

    def __init__(self, name: str | os.PathLike, hypothesis: str) -> None:
        super().__init__(AutoModelForSequenceClassification, name)
        self._hypothesis = hypothesis
        labels = {label.lower(): at for at, label in self._model.config.id2label.items()}
        self._entails = torch.arange(len(labels)) == labels["entailment"]
        self._odds: dict[tuple[str, str], float] = {}
        for part in self._model.modules():
            if hasattr(part, "pos_ebd_size"):
                part.register_forward_pre_hook(_near_distances_only, with_kwargs=True)

    def __call__(self, items: Sequence[tuple[str, str]]) -> np.ndarray:
        """For each (name, text), the log-odds that the text entails the name. Each distinct pair is read once."""
        new = sorted(set(items) - self._odds.keys())
        claims = [self._hypothesis.format(name) for name, _ in new]
        for batch, logits, _ in self._run([text for _, text in new], claims):
            odds = logits[:, self._entails][:, 0] - logits[:, ~self._entails].logsumexp(1)
            self._odds.update(zip((new[at] for at in batch), odds.tolist(), strict=True))
        return np.array([self._odds[item] for item in items])
