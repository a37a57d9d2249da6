"""What each token of a vocabulary is, so that words and clauses can be found from token ids alone."""

import base64
import re
import unicodedata
import zlib
from functools import lru_cache
from typing import NamedTuple

import torch
from transformers import PreTrainedTokenizerBase

MAX_VOCABULARY = 2**22
PLAIN_WORD = 1  # the code with only `wordlike` set
SENTENCE_MARKS = ".!?…\n。！？｡؟۔।॥።։။។"
CLAUSE_MARKS = ",;，；、､،؛፣၊—"
JOINERS = ("'", "’", "_")
# Words that turn against what was just said. In a language that is not here, punctuation alone cuts.
CONJUNCTIONS = {
    *("but", "however", "although", "though", "whereas"),
    *("aber", "jedoch", "obwohl", "pero", "aunque", "cependant", "pourtant", "porém", "però", "maar", "но", "однако"),
    *("但", "但是", "不过", "可是", "しかし", "하지만", "لكن", "लेकिन", "แต่"),
}
# Words that stand between the items of a list.
LISTERS = {"and", "&", "und", "y", "et", "och", "og", "и", "和", "그리고", "और", "และ"}
ABBREVIATIONS = re.compile(r"[a-z]|mr|mrs|ms|dr|st|vs|al|cf|fig|inc|corp")
# Chinese and Japanese put no space between words, so each of their tokens starts one.
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
PART_OF_A_CHARACTER = "\ufffd"  # how a byte-level token decodes when it is not a whole character


class TokenKinds(NamedTuple):
    """Boolean tensors of one shape: over a vocabulary, or over the tokens of some texts."""

    wordlike: torch.Tensor  # more than punctuation and spacing
    attaches: torch.Tensor  # carries on the word before it, if there is one
    joiner: torch.Tensor  # the apostrophe of "wasn't"
    number: torch.Tensor
    abbreviation: torch.Tensor  # a full stop after it ends no sentence
    conjunction: torch.Tensor
    clause_mark: torch.Tensor
    sentence_mark: torch.Tensor
    full_stop: torch.Tensor
    separator: torch.Tensor  # a special token, such as the one between the texts of a pair
    lister: torch.Tensor  # "and"; last, since a table in format 2 has no bit for it


def _is_wordlike(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] in "LNM" or category in ("So", "Sc")  # emoji and currency signs say something


def _describe(piece: str) -> dict[str, bool]:
    """The fields of `TokenKinds` for a token that is written as `piece` when it follows a word."""
    bare = piece.strip().lower()
    wordlike = any(map(_is_wordlike, piece))
    first = piece.lstrip("".join(JOINERS))[:1]
    is_letter = first != "" and unicodedata.category(first)[0] in "LNM"
    return {
        "wordlike": wordlike,
        "attaches": first == PART_OF_A_CHARACTER or (is_letter and not UNSPACED.match(first)),
        "joiner": bare in JOINERS,
        "number": bare.isdecimal(),
        "abbreviation": ABBREVIATIONS.fullmatch(bare) is not None,
        "conjunction": bare in CONJUNCTIONS,
        "lister": bare in LISTERS,
        "clause_mark": not wordlike and any(mark in piece for mark in CLAUSE_MARKS),
        "sentence_mark": not wordlike and any(mark in piece for mark in SENTENCE_MARKS),
        "full_stop": bare in (".", ".,"),
    }


def describe_vocabulary(tokenizer: PreTrainedTokenizerBase) -> str:
    """`TokenKinds` for every token, as the short string that a configuration keeps: two bytes each, compressed."""
    # Only after another token does a tokenizer show whether it would put a space first.
    lead = tokenizer.encode("a", add_special_tokens=False)[:1]
    written = tokenizer.decode(lead, clean_up_tokenization_spaces=False)
    pairs = tokenizer.decode([[*lead, token] for token in range(len(tokenizer))], clean_up_tokenization_spaces=False)
    described = [_describe(pair.removeprefix(written)) for pair in pairs]
    # GPT-2 has one special token for every role.
    for_a_word = {tokenizer.unk_token_id, tokenizer.mask_token_id} - {tokenizer.bos_token_id, tokenizer.eos_token_id}
    for token in tokenizer.all_special_ids:
        described[token] = {"wordlike": True} if token in for_a_word else {"separator": True}
    codes = [sum(kinds.get(name, False) << bit for bit, name in enumerate(TokenKinds._fields)) for kinds in described]
    packed = b"".join(code.to_bytes(2, "little") for code in codes)
    return base64.b64encode(zlib.compress(packed, 9)).decode()


@lru_cache(maxsize=8)
def kinds_table(description: str) -> torch.Tensor:
    """What `describe_vocabulary` gave, as booleans (vocabulary + 1, fields of `TokenKinds`)."""
    packed = zlib.decompressobj().decompress(base64.b64decode(description), 2 * MAX_VOCABULARY)
    codes = [low + 256 * high for low, high in zip(packed[::2], packed[1::2], strict=True)]
    with torch.inference_mode(False):  # the table outlives the call that first needs it
        every_code = torch.tensor([*codes, PLAIN_WORD])  # the last is for tokens that were added later
        return every_code[:, None] >> torch.arange(len(TokenKinds._fields)) & 1 == 1


@lru_cache(maxsize=8)
def audible_table(silent_token_ids: tuple[int, ...]) -> torch.Tensor:
    """By token id: whether it can hold a concept. The last value stands for every later token."""
    with torch.inference_mode(False):
        table = torch.ones(max(silent_token_ids, default=0) + 2, dtype=torch.bool)
        table[list(silent_token_ids)] = False
    return table


def look_up(table: torch.Tensor, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> TokenKinds:
    """The kinds of `input_ids` (batch, tokens). Padding is of no kind."""
    kinds = table[input_ids.clamp(max=len(table) - 1)] & attention_mask.bool()[..., None]
    return TokenKinds(*kinds.unbind(-1))
