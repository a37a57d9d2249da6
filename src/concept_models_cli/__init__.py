"""The flags of the `concept-models` command, which answer `--help` at once.

They stand outside `concept_models`, because importing that registers the models with transformers, which takes seconds.
Nothing here is public.
"""

import gc

from .parsing import answer_at_once

OBJECTS_BETWEEN_COLLECTIONS = 20_000  # Python's 700 would search a large file's rows again and again


def main() -> int:
    answer_at_once()
    # These imports make millions of objects that last as long as the process. Searching them for garbage takes seconds.
    gc.disable()
    from concept_models import cli

    gc.freeze()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    return cli.main()
