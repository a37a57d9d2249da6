"""A chat model in this process, which fills in the blanks of many short forms at once."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jinja2
import regex
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import DryRunError
from transformers import AutoModelForCausalLM, AutoTokenizer

from ..devices import usual_device
from ..errors import JudgeError
from ..progress import progress_bar
from .half_precision import faster_way

logger = logging.getLogger(__name__)

FORMS_AT_ONCE = 24  # each step reads all of the weights, but each form keeps its own keys and values
TOKENS_PER_STEP = 512
BLANK_TOKENS = 14
FAVOUR = 2.5  # added to the logit of a favoured word
TEMPLATE_DAY = "29 December 2026"  # some templates state the date, and names should not change with it
_CLOCK = regex.compile(r"strftime_now\([^)]*\)")
_PLACEHOLDER = "MESSAGE-OF-THE-FORM"
_END_OF_BLANK = regex.compile(r'["”“»\n,;(，、]')

Conversation = Sequence[dict[str, str]]


@dataclass(frozen=True)
class Form:
    """A message, and the reply with blanks in it. A blank follows each lead, and ends at a quotation mark.

    It also ends at a comma, after which a small model only lists more examples.
    """

    message: str
    leads: tuple[str, ...]
    favoured: tuple[str, ...] = ()  # words for the first blank, without which a small model writes a vague one
    avoided: Sequence[str] = ()  # words that the first blank may not start with


@dataclass
class _Filling:
    """One form under way."""

    unread: list[int]  # the tokens that the model is to read next
    leads: list[list[int]]  # of the blanks after the present one
    favoured: set[int]  # tokens, in the present blank
    avoided: set[int]  # tokens, in the next step only
    written: list[int] = field(default_factory=list)  # in the present blank
    answers: list[str] = field(default_factory=list)


def _size_of_download(name: str | os.PathLike) -> int:
    """In bytes. Loading will report a model that cannot be found."""
    if os.path.isdir(name):
        return 0
    try:
        files = snapshot_download(str(name), allow_patterns="model*.safetensors", dry_run=True)
    except (OSError, DryRunError):
        return 0
    return sum(file.file_size or 0 for file in files if file.will_download)


class ChatModel:
    """Small models ramble and break JSON, so all of a reply but its blanks is written for them."""

    def __init__(self, name: str | os.PathLike, unwanted: Sequence[str] = ()) -> None:
        self._name = name
        self._tokenizer = self._load(AutoTokenizer)
        if not self._tokenizer.chat_template:
            raise JudgeError(f"{name} is no chat model: its tokenizer has no chat template.")
        spellings = (
            self.encode(space + word) for each in unwanted for word in (each, each.title()) for space in ("", " ")
        )
        self._unwanted = [tokens[0] for tokens in spellings if len(tokens) == 1]

    def _load(self, auto_class: Any, **options: Any) -> Any:
        try:
            return auto_class.from_pretrained(self._name, trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            raise JudgeError(f"The judge cannot load {self._name}: {str(error).splitlines()[0]}") from error

    def encode(self, text: str) -> list[int]:
        """As text and nothing else, even where it spells one of the template's own tokens."""
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def fill(self, opening: Conversation, forms: Sequence[Form]) -> list[list[str]]:
        """Each form's blanks, as the next turn after `opening`. It is fastest when all messages are equally long."""
        if not forms:
            return []
        before, after = self._frame(opening)
        fillings = []
        for form in forms:
            first, *later = map(self.encode, form.leads)
            unread = [*self.encode(form.message), *after, *first]
            fillings.append(_Filling(unread, later, self._starts(form.favoured), self._starts(form.avoided)))
        model = self._load_weights()
        total = sum(len(filling.unread) for filling in fillings)
        batches = -(-len(fillings) // FORMS_AT_ONCE)
        bar = progress_bar("The judge writes", total=total, unit="token")
        with bar, torch.inference_mode(), faster_way(model.device):
            for batch in range(batches):
                self._fill_batch(model, before, fillings[batch::batches], bar)
        return [filling.answers for filling in fillings]

    def _starts(self, words: Sequence[str]) -> set[int]:
        return {self.encode(space + word + plural)[0] for word in words for space in ("", " ") for plural in ("", "s")}

    def _load_weights(self) -> Any:
        """They are mapped from their file, so that takes a moment, and after `fill` the memory is free again."""
        if size := _size_of_download(self._name):
            logger.warning(
                f"Downloading {self._name} ({size / 1e9:.1f} GB, once) to write the names. "
                "With --judge phrases, names need no large download."
            )
        model = self._load(AutoModelForCausalLM, dtype=torch.bfloat16, use_safetensors=True)
        try:
            return model.to(usual_device())
        except torch.OutOfMemoryError:
            return model.cpu()

    def _frame(self, opening: Conversation) -> tuple[list[int], list[int]]:
        """The template's tokens before a message, and between it and the reply."""
        # The opening quotes labels and names, which must not end its turn either.
        own_tokens = regex.compile(r"\L<tokens>", tokens=[*self._tokenizer.get_added_vocab(), _PLACEHOLDER])
        turns = [turn | {"content": own_tokens.sub(" ", turn["content"])} for turn in opening]
        turns.append({"role": "user", "content": _PLACEHOLDER})
        options: dict[str, Any] = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        options["chat_template"] = _CLOCK.sub(repr(TEMPLATE_DAY), self._tokenizer.get_chat_template())
        try:
            text = self._tokenizer.apply_chat_template(turns, **options)
        except jinja2.TemplateError:  # some templates know no system role
            instructions, first, *rest = turns
            joined = {"role": "user", "content": f"{instructions['content']}\n\n{first['content']}"}
            text = self._tokenizer.apply_chat_template([joined, *rest], **options)
        before, _, after = text.partition(_PLACEHOLDER)
        encode = partial(self._tokenizer.encode, add_special_tokens=False)
        return encode(before), encode(after)

    def _fill_batch(self, model: Any, before: list[int], fillings: list[_Filling], bar: Any) -> None:
        """All forms take the same number of tokens in a step, whether read or written, so nothing is padded."""
        as_tensor = partial(torch.tensor, device=model.device)
        memory = model(as_tensor([before]), use_cache=True, logits_to_keep=1).cache
        memory.reorder_cache(as_tensor([0] * len(fillings)))  # what they share is read once
        while fillings:
            width = min(TOKENS_PER_STEP // len(fillings), *(len(filling.unread) for filling in fillings))
            tokens = as_tensor([filling.unread[:width] for filling in fillings])
            logits = model(tokens, cache=memory, use_cache=True, logits_to_keep=1).logits[:, -1].float().cpu()
            bar.update(width * sum(not (filling.written or filling.answers) for filling in fillings))
            for filling, own_logits in zip(fillings, logits, strict=True):
                del filling.unread[:width]
                if not filling.unread:
                    self._write(filling, own_logits)
            unfinished = [at for at, filling in enumerate(fillings) if filling.unread]
            if 0 < len(unfinished) < len(fillings):
                memory.reorder_cache(as_tensor(unfinished))
            fillings = [fillings[at] for at in unfinished]

    def _write(self, filling: _Filling, logits: torch.Tensor) -> None:
        logits[[*self._unwanted, *filling.avoided]] = -torch.inf
        filling.avoided = set()
        if filling.favoured.isdisjoint(filling.written):  # once, or the blank would be a list of them
            logits[list(filling.favoured)] += FAVOUR
        token = int(logits.argmax())
        filling.written.append(token)
        decoded = self._tokenizer.decode(filling.written, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        text, *rest = _END_OF_BLANK.split(decoded)
        has_ended = bool(rest) or token in self._tokenizer.all_special_ids
        if not has_ended and len(filling.written) < BLANK_TOKENS:
            filling.unread = [token]
            return
        filling.answers.append(text.strip() if has_ended else "")  # what runs on is no name
        filling.written, filling.favoured = [], set()
        filling.unread = filling.leads.pop(0) if filling.leads else []
