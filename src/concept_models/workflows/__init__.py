"""Whatever a command does, as one call.

A function has its command's name, and takes its flags as keywords: `--text-column` is `text_column`. Where the command
takes `DATA`, the function also takes a `Dataset`, a `DatasetDict`, a data frame, or a list of texts or dictionaries.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .counting import compare, themes
    from .discovering import discover
    from .editing import edit
    from .explaining import explain, export, load
    from .measuring import evaluate, report
    from .teaching import scaffold, simulate
    from .training import enhance, mimic, train

# Training takes seconds to import, which a call that only predicts should not pay.
_MODULES = {
    "counting": ("compare", "themes"),
    "discovering": ("discover",),
    "editing": ("edit",),
    "explaining": ("explain", "export", "load"),
    "measuring": ("evaluate", "report"),
    "teaching": ("scaffold", "simulate"),
    "training": ("enhance", "mimic", "train"),
}
__all__ = [
    "compare", "discover", "edit", "enhance", "evaluate", "explain", "export", "load", "mimic", "report", "scaffold",
    "simulate", "themes", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
