"""A run's data sets as its model reads them: with their labels encoded, and without what is ignored or set aside."""

import logging
from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..concepts.discovery.asides import Aside, announce, find_asides
from ..concepts.discovery.sides import targets_of
from ..data.labelling import DatasetEncoder
from ..data.labels import SINGLE_LABEL
from ..data.loading import DataOptions
from ..errors import InputError
from ..inference.ignoring import as_trained, ignored_share, setting_aside
from ..inference.tokenized import TokenizedTexts, require_start_token
from ..models.modeling_concept import ConceptPreTrainedModel
from .arguments import ConceptTrainingArguments

logger = logging.getLogger(__name__)


class TrainingTexts:
    """Fits a model to the data's labels, and checks the data, before any long work.

    With `is_new`, it also chooses what the model leaves unread.
    """

    def __init__(
        self, model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, args: ConceptTrainingArguments,
        train: Any, evaluation: Sequence[Any], is_new: bool,
    ) -> None:  # fmt: skip
        columns = DataOptions(
            args.text_column, args.text_pair_column, args.label_column, topic_column=args.topic_column
        )
        self.encode, config = DatasetEncoder(model, columns), model.config
        encoded = None if train is None else self.encode.for_training(train)
        raw = encoded.inputs.get("text") if encoded else None
        if args.label_smoothing_factor and encoded and model.problem_type != SINGLE_LABEL:
            raise InputError(f"label_smoothing_factor is for a single label, and this task is {model.problem_type}.")
        if args.ignore and encoded and not raw:
            raise InputError("ignore needs raw texts, and this data set is tokenized already.")

        if patterns := list(dict.fromkeys([*(config.ignored_patterns or ()), *(args.ignore or ())])):
            config.ignored_patterns, config.ignores_once = patterns, config.ignores_once or is_new
        self._ignored_shares = {pattern: ignored_share(raw, pattern) for pattern in patterns if is_new and raw}
        self._asides: list[Aside] = []
        if is_new and args.recipe != "paper" and encoded and raw:
            targets = targets_of(encoded.labels, len(raw), model).numpy()
            self._asides = find_asides(raw, targets, args.keep or (), patterns)
            config.aside_patterns = [aside.pattern for aside in self._asides if not aside.is_evidence]
        self.tokenizer = as_trained(tokenizer, config)
        model.adopt_tokenizer(self.tokenizer)

        self._known: list[tuple[Any, TokenizedTexts]] = []
        if encoded is not None:
            if config.frames_texts and not raw:
                require_start_token(encoded, self.tokenizer)
            self._known.append((train, TokenizedTexts(encoded, self.tokenizer)))
        self.evaluation: list[TokenizedTexts] = []
        self.use(train, evaluation)

    def use(self, train: Any, evaluation: Sequence[Any]) -> None:
        """A trainer's data sets can be replaced at any time."""
        if train is not None:
            self.train = self.of(train, remember=True)
            self.evaluation = [self.of(dataset, remember=True) for dataset in evaluation]

    @property
    def validation(self) -> TokenizedTexts | None:
        """The first evaluation data set, if it has labels."""
        return next((first for first in self.evaluation[:1] if first.labels is not None), None)

    def of(self, dataset: Any, remember: bool = False) -> TokenizedTexts:
        if found := [texts for known, texts in self._known if known is dataset]:
            return found[0]
        texts = TokenizedTexts(self.encode(dataset), self.tokenizer)
        if remember:
            self._known.append((dataset, texts))
        return texts

    def without_shortcuts(self) -> TokenizedTexts:
        """The training texts without what may be a shortcut. The model reads that, but makes no topic of it."""
        shortcuts = [aside.pattern for aside in self._asides if aside.is_shortcut]
        return self.train.with_tokenizer(setting_aside(self.tokenizer, shortcuts)) if shortcuts else self.train

    def announce_unread(self) -> None:
        for pattern, share in self._ignored_shares.items():
            logger.info(f"The pattern {pattern!r} takes {share:.1%} of the text away.")
        announce(self._asides)
