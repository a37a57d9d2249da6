"""Python's regular expressions in the dialect of the tokenizers library, which is Oniguruma's."""

import unicodedata

import regex

from ..errors import InputError

_PART = regex.compile(
    r"""(?xs)
    \\. | \[ \^? \]? (?: \\. | \[:\^?\w+:\] | [^\]] )* \]  # an escape, or a set of characters
    | \(\? (?P<on>[a-zA-Z]*) (?:-(?P<off>[a-z]+))? (?P<end>[:)]) | \(\?P= (?P<reference>\w+) \) | \(\?P< | .
    """
)
_ESCAPE = regex.compile(r"(?s)\\(?:(?P<code>U[0-9a-fA-F]{8}|x[89a-fA-F][0-9a-fA-F])|N\{(?P<name>[^}]+)\}|.)")
_TRIAL_TEXT = " a1 .\nB"


def portable(pattern: str) -> str:
    r"""The same to Python, but without \U0001F600, \xe9 and \N{EM DASH}, which are no characters to Oniguruma."""

    def respelled(escape: regex.Match) -> str:
        if not (escape["code"] or escape["name"]):
            return escape[0]
        code = int(escape["code"][1:], 16) if escape["code"] else ord(unicodedata.lookup(escape["name"]))
        return chr(code) if code > 0xFFFF else rf"\u{code:04x}"

    compiled(pattern)  # refuses an unknown name
    return _ESCAPE.sub(respelled, pattern)


def translated(pattern: str) -> str:
    """There, ^ and $ always match at a line's ends, (?m) lets a dot match a line break, and (?s) is unknown."""
    by_line, parts = [False], []  # for each group that is open
    for part in _PART.finditer(pattern):
        text = part[0]
        if part["end"]:
            on, off = part["on"], part["off"] or ""
            setting = "m" in on or (by_line[-1] and "m" not in off)
            by_line = [*by_line, setting] if part["end"] == ":" else [*by_line[:-1], setting]
            on, off = (flags.replace("m", "").replace("u", "").replace("s", "m") for flags in (on, off))
            text = f"(?{on}{'-' * bool(off)}{off}{part['end']}".replace("(?)", "")
        elif part["reference"]:
            text = rf"\k<{part['reference']}>"
        elif text in ("(", "(?P<"):
            by_line, text = [*by_line, by_line[-1]], text.replace("P", "")
        elif text == ")":
            by_line = by_line[:-1] or by_line
        elif text == r"\Z" or (text in "^$" and not by_line[-1]):
            text = {"^": r"\A", "$": r"\Z", r"\Z": r"\z"}[text]
        parts.append(text)
    return "".join(parts)


def compiled(pattern: str) -> regex.Pattern:
    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise InputError(f"The pattern to ignore {pattern!r} is not a regular expression: {error}") from error


def can_match_nothing(pattern: str) -> bool:
    return any(not match[0] for text in ("", _TRIAL_TEXT) for match in compiled(pattern).finditer(text))
