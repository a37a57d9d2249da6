"""The model to be explained: its predictions, and the signals that explainers are made from."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase

from ..data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from ..errors import InputError
from ..inference.batching import batches_by_length
from ..inference.tokenizing import check_texts
from ..models.configuration_concept import DEFAULT_WINDOW_LENGTH, MIN_WINDOW_LENGTH, longest_window
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.windows import plan_windows
from ..storage.fingerprints import model_fingerprint
from .attention import centre, eager_attention, head_layout, head_scores
from .gradients import embed, gradient_scores
from .inputs import PIXELS, MaskedInputs, open_image
from .rows import Rows

logger = logging.getLogger(__name__)

HEADS, CONCEPTS = "heads", "concepts"
TOKENS_PER_PASS = 1024  # attention maps grow with the square of the length, and every layer's are held at once


@dataclass(frozen=True)
class TeacherOutputs:
    """What a teacher made of some inputs."""

    logits: torch.Tensor  # (rows, labels)
    signals: dict[str, torch.Tensor]  # each (rows, channels, positions), centred, and zero outside the inputs' mask


class TeacherReader:
    """A transformers classifier or regressor, or a concept model, with its tokenizer or image processor."""

    def __init__(self, model: Any, processor: Any, max_length: int | None = None) -> None:
        self.model, self.processor_as_given = model, processor
        self.processor = copy.deepcopy(processor)  # a tokenizer remembers its last truncation, and is saved with it
        self.has_concepts = isinstance(model, ConceptPreTrainedModel)
        self.reads_images = model.main_input_name == PIXELS
        classes = " ".join(each.__name__ for each in type(model).__mro__)
        if not (self.has_concepts or "ForSequenceClassification" in classes or "ForImageClassification" in classes):
            raise InputError(
                f"The teacher must classify or score whole texts or images, unlike {type(model).__name__}."
            )
        if processor is None or self.reads_images == isinstance(processor, PreTrainedTokenizerBase):
            kind = "image processor" if self.reads_images else "tokenizer"
            raise InputError(f"The teacher's {kind} is needed, as processing_class.")
        if self.reads_images and not isinstance(getattr(model.config, "patch_size", None), int):
            raise InputError(f"{type(model).__name__} gives no attention over patches. Use a vision transformer.")
        self.problem_type = model.config.problem_type or (REGRESSION if model.config.num_labels == 1 else SINGLE_LABEL)
        self._encoder = model.base_model if self.has_concepts else model
        self.max_length = 0 if self.reads_images else self._window(max_length)

    @property
    def longest_window(self) -> int:
        config = self.model.config
        return (
            config.window_length if self.has_concepts else min(longest_window(config), self.processor.model_max_length)
        )

    def _window(self, asked: int | None) -> int:
        limit = self.longest_window
        if asked is not None and not MIN_WINDOW_LENGTH <= asked <= limit:
            raise InputError(f"This teacher reads {MIN_WINDOW_LENGTH} to {limit} tokens at once, not {asked}.")
        return asked or min(DEFAULT_WINDOW_LENGTH, limit)

    @cached_property
    def fingerprint(self) -> str:
        return model_fingerprint(self.model)

    @property
    def head_layout(self) -> tuple[int, int]:
        return head_layout(self._encoder)

    def encode(self, rows: Rows, cut: bool) -> MaskedInputs:
        """With `cut`, a text ends at `max_length` tokens. Without it, a long one will be read in windows."""
        if self.reads_images:
            pixels = torch.cat(
                [self.processor(open_image(each), return_tensors="pt")[PIXELS] for each in rows["image"]]
            )
            height, width = self.patch_grid(pixels)
            return MaskedInputs(
                {PIXELS: pixels.to(self.model.dtype)}, torch.ones(len(pixels), height * width, dtype=torch.bool)
            )
        if self.processor.pad_token is None:
            raise InputError("The teacher's tokenizer has no padding token. Set its pad_token, and the model's.")
        check_texts(self.processor, rows["text"], rows.get("text_pair"))
        encoded = self.processor(
            rows["text"], rows.get("text_pair"), truncation=cut, max_length=self.max_length if cut else None,
            padding=True, padding_side="right", return_special_tokens_mask=True, return_tensors="pt", verbose=False,
        )  # fmt: skip
        if long := sum(bool(encoding.overflowing) for encoding in encoded.encodings):
            logger.warning(f"{long:,} of {len(rows['text']):,} texts are cut to {self.max_length} tokens (max_length).")
        mask = ~encoded.pop("special_tokens_mask").bool()
        return MaskedInputs(self.model.encoder_inputs(**encoded) if self.has_concepts else dict(encoded), mask)

    def patch_grid(self, pixels: torch.Tensor) -> tuple[int, int]:
        return pixels.shape[-2] // self.model.config.patch_size, pixels.shape[-1] // self.model.config.patch_size

    @torch.no_grad()
    def embed(self, inputs: MaskedInputs) -> torch.Tensor:
        """(rows, positions, width), on the CPU."""
        return embed(self.model, inputs.take(range(len(inputs)), self.model.device)).float().cpu()

    @torch.no_grad()
    def read(self, inputs: MaskedInputs, signals: Sequence[str] = ()) -> TeacherOutputs:
        self.model.eval()
        if self.reads_images or inputs.mask.shape[1] <= self.max_length:
            outputs = self._read_short(inputs, signals)
        else:
            outputs = self._read_windows(inputs, signals)
        return TeacherOutputs(
            outputs.logits, {name: self._scale(name, outputs.signals[name], inputs.mask) for name in signals}
        )

    def _scale(self, signal: str, scores: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Gradients and contributions have no natural unit for a softmax, so each row's get a spread of 1."""
        if signal == HEADS:
            return scores
        scores = centre(scores, mask)
        spread = (scores.mean(1).square().sum(-1) / mask.sum(-1).clamp_min(1)).sqrt()
        return scores / spread.clamp_min(1e-12)[:, None, None]

    def _read_short(
        self, inputs: MaskedInputs, signals: Sequence[str], logits: torch.Tensor | None = None
    ) -> TeacherOutputs:
        """`logits` say which prediction to explain, where that is not the one for `inputs` themselves."""
        order, parts = [], []
        for rows in batches_by_length(inputs.lengths, TOKENS_PER_PASS):
            order += rows
            given = None if logits is None else logits[rows].to(self.model.device)
            parts.append(self._read_batch(inputs.take(rows, self.model.device), signals, given))
        joined, back = join(parts, inputs.mask.shape[1]), torch.tensor(order).argsort()
        return TeacherOutputs(joined.logits[back], {name: scores[back] for name, scores in joined.signals.items()})

    def _read_batch(self, inputs: MaskedInputs, signals: Sequence[str], logits: torch.Tensor | None) -> TeacherOutputs:
        found, output = {}, None
        if HEADS in signals:
            with eager_attention(self._encoder):
                output = self._encoder(**inputs.tensors, output_attentions=True, return_dict=True)
            found[HEADS] = head_scores(self._encoder, output, inputs)
        if output is None or self.has_concepts:
            output = self.model(**inputs.tensors, return_dict=True)
        direction = self._direction(output.logits.float() if logits is None else logits)
        for signal in set(signals) - {HEADS}:
            if signal == CONCEPTS:
                scores = (direction @ self.model.classifier.weight.float())[..., None] * output.concept_attention
            else:
                scores = gradient_scores(self.model, inputs, direction, signal)[:, None]
            # A regression has no label to speak for, so what counts is how far a position moves the value.
            found[signal] = scores.abs() if self.problem_type == REGRESSION else scores
        return TeacherOutputs(output.logits.float().cpu(), {name: scores.cpu() for name, scores in found.items()})

    def _direction(self, logits: torch.Tensor) -> torch.Tensor:
        """(batch, labels): the change of the logits that would make the prediction firmer."""
        if self.problem_type == SINGLE_LABEL:
            return F.one_hot(logits.argmax(-1), logits.shape[-1]) - 1 / logits.shape[-1]
        return logits.sign() if self.problem_type == MULTI_LABEL else torch.ones_like(logits)

    def _read_windows(self, inputs: MaskedInputs, signals: Sequence[str]) -> TeacherOutputs:
        """A long text's logits are the mean of its windows'. A concept model has a way of its own to join them."""
        plan = plan_windows(inputs.tensors["attention_mask"], self.max_length)
        tensors = {name: plan.take(part) for name, part in inputs.tensors.items()}
        windows = MaskedInputs(tensors | {"attention_mask": plan.real.long()}, plan.take(inputs.mask) & plan.real)

        def mean(logits: torch.Tensor) -> torch.Tensor:
            return torch.stack([part.mean(0) for part in logits.split(plan.rows.bincount().tolist())])

        logits, whole = None, {}
        if self.has_concepts:  # its contributions too, since these windows would cut through its clauses
            own = self._read_short(inputs, [signal for signal in signals if signal == CONCEPTS])
            logits, whole = own.logits, own.signals
        elif set(signals) - {HEADS}:
            logits = mean(self._read_short(windows, ()).logits)
        others = [signal for signal in signals if signal not in whole]
        outputs = self._read_short(windows, others, None if logits is None else logits[plan.rows])
        stitched = {name: torch.zeros(*inputs.mask.shape, scores.shape[1]) for name, scores in outputs.signals.items()}
        for name, scores in outputs.signals.items():
            plan.put(stitched[name], scores.mT)
        joined = whole | {name: scores.mT for name, scores in stitched.items()}
        return TeacherOutputs(mean(outputs.logits) if logits is None else logits, joined)


def join(parts: Sequence[TeacherOutputs], positions: int) -> TeacherOutputs:
    """The rows of all the `parts`, with their signals padded to `positions`."""
    signals = {
        name: torch.cat([F.pad(part.signals[name], (0, positions - part.signals[name].shape[-1])) for part in parts])
        for name in parts[0].signals
    }
    return TeacherOutputs(torch.cat([part.logits for part in parts]), signals)
