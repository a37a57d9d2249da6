"""What comes before the first step: a new model's head, and the lesson that holds its topics to their words."""

from collections.abc import Callable

from ..concepts.discovery.building import build_head, prototypes_of, sides_of
from ..concepts.discovery.categories import find_categories
from ..concepts.discovery.fillers import silence_fillers
from ..concepts.discovery.given import gather_given, with_known_topics
from ..concepts.discovery.method import Given, LearnedTopics, learn_topics
from ..concepts.discovery.pairing import asked_topics, count_topics
from ..concepts.discovery.prototypes import Prototypes, Pulls
from ..concepts.discovery.sample import Sample
from ..concepts.discovery.subjects import labels_are_subjects, topics_tell_labels
from ..concepts.fitting import label_unit
from ..concepts.notes import Notes
from ..concepts.revising import modernise, refit_topics
from ..data.codebook import read_examples
from ..data.labels import REGRESSION
from ..errors import InputError
from ..inference.reader import ModelReader
from ..judging.protocol import Judge
from ..models.configuration_concept import DEFAULT_NUM_CONCEPTS, MAX_CONCEPTS, ConceptHeadConfig
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.token_kinds import describe_vocabulary
from .arguments import ConceptTrainingArguments
from .lesson import Lesson, make_lesson
from .texts import TrainingTexts

TEXTS_PER_CONCEPT = 20
PULL_PER_WEIGHT = 10  # so that at its usual weight, consistency draws a definition halfway to its clauses


def start_slots(model: ConceptPreTrainedModel, texts: TrainingTexts) -> None:
    """The paper's recipe: twenty concepts, or fewer for little data, but two for each label."""
    config = model.config
    if config.num_topics is not None:
        raise InputError("The paper's recipe has no topics. Give it num_concepts, not num_topics.")
    config.silent_token_ids = sorted({*config.silent_token_ids, *texts.tokenizer.all_special_ids})
    usual = min(DEFAULT_NUM_CONCEPTS, len(texts.train) // TEXTS_PER_CONCEPT)
    chosen = min(MAX_CONCEPTS, max(usual, 2 * config.num_labels, 4))
    if config.choose_num_concepts and chosen != config.num_concepts:
        config.num_concepts = chosen
        model.reset_head()
    config.choose_num_concepts, config.gated, config.sparse_softmax = False, False, "normmax"
    if model.problem_type == REGRESSION and texts.train.labels is not None:
        model.classifier.weight.data *= label_unit(model, texts.train)
        model.classifier.bias.data[:] = texts.train.labels.mean(0)


def given_topics(texts: TrainingTexts, args: ConceptTrainingArguments) -> Given:
    column = args.topic_column
    categories = find_categories(texts.train, texts.validation, column) if column else None
    return gather_given(args.codebook, args.examples, args.seed_concepts or {}, categories, texts.train)


def start_topics(
    reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, judge: Judge | None, task: str,
    cache: Callable[[], None],
) -> tuple[Sample, LearnedTopics]:  # fmt: skip
    """The default recipe. `cache` computes the frozen layers, for the context that the model has when it is called."""
    model, config, given = reader.model, reader.model.config, given_topics(texts, args)
    # A label may rest on how the two texts of a pair relate, which no clause shows alone.
    labels_pairs = config.has_labels and texts.train.pairs is not None
    config.context = config.context or ("text" if labels_pairs else "clause")
    config.token_kinds = describe_vocabulary(texts.tokenizer)
    silence_fillers(model, texts.train, args.seed)
    cache()

    sample, total = Sample(reader, texts.train, args.seed), None if config.choose_num_concepts else config.num_concepts
    topics = asked_topics(config, given)
    implies_sides = bool(total and topics and total > topics + 1) and args.sides == "auto"
    sides = sides_of(sample, total) if implies_sides or _needs_sides(sample, args) else None
    wanted = count_topics(sample, given, len(sides or [None]), total, config.has_labels and sides is None)
    pulls = Pulls(PULL_PER_WEIGHT * args.consistency_weight, PULL_PER_WEIGHT * args.distinctiveness_weight)
    learned = learn_topics(sample, given, wanted, judge, task, pulls)
    if sides is None and _falls_short(sample, learned.prototypes, args):
        sides = sides_of(sample, total)
        count_topics(sample, given, len(sides), total, False)  # which refuses a total that has no room for the sides
    config.topics, config.other_topic = learned.records, len(learned.records) - 1
    build_head(sample, sides, learned.prototypes, {topic: [topic] for topic in range(config.other_topic)}, total)
    return sample, learned


def _needs_sides(sample: Sample, args: ConceptTrainingArguments) -> bool:
    if sample.texts.labels is None or args.sides == "off":
        return False
    return args.sides == "on" or not labels_are_subjects(sample)


def _falls_short(sample: Sample, prototypes: Prototypes, args: ConceptTrainingArguments) -> bool:
    """Whether these topics cannot decide alone, and nobody said that they must."""
    if sample.texts.labels is None or args.sides == "off":
        return False
    return not topics_tell_labels(sample, prototypes.logits(sample.features(sample.clauses)))


def describe_sides(config: ConceptHeadConfig, args: ConceptTrainingArguments) -> str:
    """What was chosen."""
    if config.has_sides:
        chosen = "Each topic has sides: the side decides, and the topic says what it is about."
        reason = "Topics alone do not tell these labels. --sides off would have them decide all the same."
    else:
        chosen = "The model has no sides, so its topics alone decide."
        reason = "The labels are subjects. --sides on would give it sides all the same."
    return f"{chosen} {reason}" if args.sides == "auto" else chosen


def continue_topics(
    reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, notes: Notes
) -> tuple[Lesson, Notes]:
    """For a model that has its topics. It keeps them as they are, but for what new `examples` correct."""
    model, config = reader.model, reader.model.config
    sample, known = Sample(reader, texts.train, args.seed), []
    modernise(sample)
    if args.examples is not None:
        names = [config.topic_names[topic] for topic in config.live_topics]
        examples = with_known_topics(read_examples(args.examples, names), names)
        known, notes = [refit_topics(sample, examples)], notes.with_readings(examples)
    if not config.has_labels:
        for record in config.topics:
            record["is_fixed"] = True
        prototypes = prototypes_of(model)
        has_sides = _needs_sides(sample, args) or _falls_short(sample, prototypes, args)
        build_head(sample, sides_of(sample, None) if has_sides else None, prototypes, config.heard_prototypes, None)
    elif args.sides not in ("auto", "on" if config.has_sides else "off"):
        raise InputError(f"This model has {'' if config.has_sides else 'no '}sides already; sides is for a new one.")
    return make_lesson(sample, known, notes.readings if known else ()), notes
