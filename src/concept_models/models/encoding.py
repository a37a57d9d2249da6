"""Running the encoder over texts, so that a word is read with no more than the model's `context` around it."""

from collections.abc import Callable
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from .clauses import Phrases, find_phrases, word_votes
from .framing import framed
from .token_kinds import TokenKinds, audible_table, describe_vocabulary, kinds_table, look_up
from .windows import Windows, plan_unit_windows, plan_windows

# Windows pass the encoder this many tokens at a time, which bounds the memory of a prediction.
TOKENS_PER_PASS = 4096
# Of a longer text, a random part of about this size trains the encoder. The prediction still rests on all of it.
TOKENS_WITH_GRADIENT = 32_768

Inputs = dict[str, torch.Tensor]  # input_ids, attention_mask and perhaps token_type_ids: each (batch, tokens)


def _read_once_each(window: Inputs, read: Callable[[Inputs], torch.Tensor]) -> torch.Tensor:
    """`read(window)`, with a clause that comes several times read only once."""
    distinct, copies = torch.cat(list(window.values()), dim=1).unique(dim=0, return_inverse=True)
    return read(dict(zip(window, distinct.chunk(len(window), dim=1), strict=True)))[copies]


class EncodingMixin:
    """The part of a concept model that lies between token ids and the head."""

    config: Any
    base_model: Any
    training: bool
    _tokenizer: PreTrainedTokenizerBase | None

    def adopt_tokenizer(self, tokenizer: PreTrainedTokenizerBase | None) -> None:
        """Keep the tokenizer for saving, and learn its token kinds if the context needs them."""
        if tokenizer is not None and self.config.frames_texts:
            tokenizer = framed(tokenizer)
        self._tokenizer = tokenizer
        if tokenizer is not None and not self.config.reads_whole_text and self.config.token_kinds is None:
            self.config.token_kinds = describe_vocabulary(tokenizer)

    def encoder_inputs(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> Inputs:
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
        if token_type_ids is not None and getattr(self.config.encoder, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = token_type_ids
        return inputs

    def token_kinds(self, inputs: Inputs) -> TokenKinds:
        if self.config.token_kinds is None:
            raise ValueError("This model came without a tokenizer, so it cannot find clauses. Use context='text'.")
        table = kinds_table(self.config.token_kinds)
        return look_up(table.to(inputs["input_ids"].device), inputs["input_ids"], inputs["attention_mask"])

    def audible(self, inputs: Inputs) -> torch.Tensor:
        """(batch, tokens): true where a token can hold a concept."""
        input_ids = inputs["input_ids"]
        table = audible_table(tuple(self.config.silent_token_ids)).to(input_ids.device)  # ONNX has no `isin`
        return inputs["attention_mask"].bool() & table[input_ids.clamp(max=len(table) - 1)]

    def votes(self, inputs: Inputs) -> torch.Tensor:
        """(batch, tokens): a word's tokens add up to 1, however many they are, or to 0 if it holds no concept."""
        return word_votes(self.token_kinds(inputs), self.audible(inputs))

    def phrases(self, inputs: Inputs) -> Phrases:
        return find_phrases(self.token_kinds(inputs), inputs["attention_mask"], self.config)

    def plan(self, inputs: Inputs) -> Windows:
        mask, config = inputs["attention_mask"], self.config
        if config.reads_whole_text:
            return plan_windows(mask, config.window_length)
        return plan_unit_windows(self.token_kinds(inputs), mask, config)

    def window_inputs(self, inputs: Inputs, windows: Windows) -> Inputs:
        taken = {name: windows.take(values) for name, values in inputs.items()}
        taken["attention_mask"] = windows.real.long()
        if "token_type_ids" in taken and not self.config.reads_whole_text:
            # The last token of a pair is of the second type, which would tell a clause that it is in a pair.
            types = taken["token_type_ids"]
            taken["token_type_ids"] = (types * windows.owned).amax(1, keepdim=True).expand_as(types)
        return taken

    def in_windows(self, inputs: Inputs, read: Callable[[Inputs], torch.Tensor]) -> torch.Tensor:
        """Apply `read`, which gives (windows, width, any), to every window, and join them: (batch, tokens, any)."""
        mask = inputs["attention_mask"]
        fits = mask.shape[1] <= self.config.window_length and (self.training or mask.numel() <= TOKENS_PER_PASS)
        if self.config.reads_whole_text and fits and mask[:, 0].all():
            return read(inputs)
        places: list[torch.Tensor] = []
        values: list[torch.Tensor] = []
        for windows in self.plan(inputs).in_passes(TOKENS_PER_PASS):
            places.append((windows.rows[:, None] * mask.shape[1] + windows.positions)[windows.owned])
            is_drawn = mask.shape[1] <= TOKENS_WITH_GRADIENT or not self.training or not values
            is_drawn = is_drawn or bool(torch.rand(()) < TOKENS_WITH_GRADIENT / mask.shape[1])
            with torch.set_grad_enabled(torch.is_grad_enabled() and is_drawn):
                window = self.window_inputs(inputs, windows)
                may_share = not (self.training or "inputs_embeds" in window)  # dropout and gradients are a row's own
                values.append((_read_once_each(window, read) if may_share else read(window))[windows.owned])
        joined = values[0].new_zeros(mask.numel(), values[0].shape[-1])
        return joined.index_copy_(0, torch.cat(places), torch.cat(values)).unflatten(0, mask.shape)

    def run_encoder(self, window: Inputs, **options: Any) -> Any:
        if "inputs_embeds" in window:
            window = {name: values for name, values in window.items() if name != "input_ids"}
        return self.base_model(**window, **options)

    def run_encoder_with_layer(self, window: Inputs, layer: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The states (windows, width, hidden) after all the layers, and after the first `layer` of them."""
        layers_above = self.config.encoder.num_hidden_layers - layer
        output = self.run_encoder(window, output_hidden_states=layers_above > 0, return_dict=True)
        # Counted from the top, because training skips the layers that it has cached.
        lower = output.hidden_states[-1 - layers_above] if layers_above else output.last_hidden_state
        return output.last_hidden_state, lower
