"""The flags of the `concept-models` command, which answer `--help` at once.

They stand outside `concept_models`, because importing that registers the models with transformers, which takes seconds.
Nothing here is public.
"""

from .parsing import answer_at_once


def main() -> int:
    answer_at_once()
    from concept_models import cli

    return cli.main()
