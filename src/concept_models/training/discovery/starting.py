"""The steps that take a new model from a pretrained encoder to its first training step."""

from collections.abc import Callable

from ...data.labels import REGRESSION
from ...errors import InputError
from ...models.token_kinds import describe_vocabulary
from ..arguments import ConceptTrainingArguments
from ..optimizing import label_unit
from ..recipe import RECIPES, TopicRecipe
from ..runner import Runner
from ..tokenized import TokenizedTexts
from .context import ContextChoice, choose_context
from .seeding import choose_num_concepts, seed_concepts, silence_fillers


def start_concepts(
    runner: Runner, train: TokenizedTexts, validation: TokenizedTexts | None, args: ConceptTrainingArguments,
    prepare_encoder: Callable[[], None],
) -> float | None:  # fmt: skip
    """Settle the model's head and context. Returns what that context costs on validation, if it is too much.

    `prepare_encoder` freezes and caches the lower layers, for the context that the model has when it is called.
    """
    model, config = runner.model, runner.model.config
    recipe, named = RECIPES[args.recipe], args.seed_concepts or {}
    if config.choose_num_concepts:
        chosen = choose_num_concepts(len(train), config.num_labels, len(named))
        if chosen != config.num_concepts:
            config.num_concepts = chosen
            model.reset_head()
        config.choose_num_concepts = False
    if len(named) > config.num_concepts:
        raise InputError(
            f"There are {len(named)} seed concepts, but the model has only {config.num_concepts} concepts."
        )
    config.silent_token_ids = sorted({*config.silent_token_ids, *train.tokenizer.all_special_ids})
    if not isinstance(recipe, TopicRecipe):
        config.gated, config.sparse_softmax = False, "normmax"
        if model.problem_type == REGRESSION and train.labels is not None:
            model.classifier.weight.data *= label_unit(model, train)
            model.classifier.bias.data[:] = train.labels.mean(0)
        prepare_encoder()
        return None

    may_widen = config.context is None
    config.context, config.gated = config.context or "clause", True
    config.token_kinds = describe_vocabulary(train.tokenizer)
    silence_fillers(model, train, recipe, args.seed)
    prepare_encoder()
    choice = ContextChoice(config.context)
    if validation is not None:
        choice = choose_context(runner, train, validation, may_widen, recipe, args.seed)
    if choice.context != config.context:
        config.context = choice.context
        prepare_encoder()
    seed_concepts(runner, train, named, recipe, args.seed)
    runner.freeze()
    return choice.cost
