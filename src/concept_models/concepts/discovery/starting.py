"""The steps that take a new model from a pretrained encoder to its first training step."""

from collections.abc import Callable

from ...data.labels import REGRESSION
from ...errors import InputError
from ...inference.ignoring import setting_aside
from ...inference.reader import Runner
from ...inference.tokenized import TokenizedTexts
from ...models.modeling_concept import ConceptPreTrainedModel
from ...models.token_kinds import describe_vocabulary
from ...training.arguments import ConceptTrainingArguments
from ...training.optimizing import label_unit
from ...training.recipes import RECIPES, TopicRecipe
from .categories import find_categories
from .context import ContextChoice, choose_context
from .seeding import choose_num_concepts, seed_concepts, silence_fillers


def start_concepts(
    runner: Runner, train: TokenizedTexts, validation: TokenizedTexts | None, shortcuts: list[str],
    args: ConceptTrainingArguments, prepare_encoder: Callable[[], None],
) -> float | None:  # fmt: skip
    """Settle the model's head and context. Returns what that context costs on validation, if it is too much.

    Topics are found without what the `shortcuts` match. `prepare_encoder` freezes and caches the lower layers, for the
    context that the model has when it is called.
    """
    model, config = runner.model, runner.model.config
    recipe, named = RECIPES[args.recipe], args.seed_concepts or {}
    if len(named) > config.num_concepts and not config.choose_num_concepts:
        raise InputError(
            f"There are {len(named)} seed concepts, but the model has only {config.num_concepts} concepts."
        )
    categories = find_categories(train, validation, args.topic_column) if args.topic_column else None
    config.silent_token_ids = sorted({*config.silent_token_ids, *train.tokenizer.all_special_ids})
    if not isinstance(recipe, TopicRecipe):
        _start_slots(model, train)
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
    cleaned = train.with_tokenizer(setting_aside(train.tokenizer, shortcuts)) if shortcuts else train
    seed_concepts(runner, cleaned, named, categories, recipe, args.seed)
    runner.freeze()
    return choice.cost


def _start_slots(model: ConceptPreTrainedModel, train: TokenizedTexts) -> None:
    config = model.config
    if config.num_topics is not None:
        raise InputError("The paper's recipe has no topics. Give it num_concepts, not num_topics.")
    if config.choose_num_concepts:
        chosen = choose_num_concepts(len(train), config.num_labels)
        if chosen != config.num_concepts:
            config.num_concepts = chosen
            model.reset_head()
        config.choose_num_concepts = False
    config.gated, config.sparse_softmax = False, "normmax"
    if model.problem_type == REGRESSION and train.labels is not None:
        model.classifier.weight.data *= label_unit(model, train)
        model.classifier.bias.data[:] = train.labels.mean(0)
