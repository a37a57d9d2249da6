"""Progress bars that do not flood a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

SECONDS_IN_A_LOG = 30  # between updates, where each stays as another line


def progress_bar(stage: str | None, steps: Iterable[Any] | None = None, **options: Any) -> tqdm:
    is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
    slowly = {} if is_live else {"mininterval": SECONDS_IN_A_LOG, "maxinterval": SECONDS_IN_A_LOG, "delay": 1}
    return tqdm(steps, stage, leave=False, **slowly, **options)
