"""What follows the last training step: describing the concepts, the judge's audit, and the record of the run."""

import logging
from pathlib import Path
from typing import Any

from ..concepts.auditing import audit, write_remarks
from ..concepts.discovery.categories import measure_categories
from ..concepts.fitting import fit_temperature
from ..concepts.naming import Description
from ..concepts.notes import Notes
from ..concepts.word_pairs import fit_word_pairs
from ..data.labelling import task_of
from ..data.labels import REGRESSION, unmeasured_labels
from ..data.tables import listing
from ..errors import JudgeError
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..judging.protocol import Judge
from ..metrics.basis import find_basis, publish
from ..models.modeling_concept import ConceptPreTrainedModel, task_loss
from ..models.training_summary import TrainingSummary
from ..storage.training_rows import known_rows, record_rows
from .arguments import ConceptTrainingArguments
from .texts import TrainingTexts

logger = logging.getLogger(__name__)


def record_training(
    reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments, of_recipe: dict[str, Any]
) -> None:
    config = reader.model.config
    config.concept_name_scores = [None] * config.num_concepts  # other weights earned them
    config.match_names()
    config.context = config.context or "text"
    settings = {name: getattr(args, name) for name in ("trainable_layers", "num_train_epochs", "seed")}
    record_run(reader.model, texts, settings | of_recipe)
    record_metrics(reader, texts, args.topic_column)


def calibrate(reader: ModelReader, validation: TokenizedTexts | None) -> float | None:
    """Fold one temperature into the classifier, so that no label changes and an explanation still adds up.

    Returns the validation loss that is left. A stand-in has learned its classifier's probabilities, and keeps them.
    """
    model = reader.model
    if validation is None or validation.labels is None or validation.imitates or model.problem_type == REGRESSION:
        return None
    logits = reader.predict(validation, task="Calibrating").logits
    temperature = fit_temperature(logits, validation.labels, model.problem_type)
    for weights in model.classifier.parameters():
        weights.data /= temperature
    return float(task_loss(logits / temperature, validation.labels, model.problem_type))


def calibrate_with_word_pairs(reader: ModelReader, texts: TrainingTexts, seed: int) -> None:
    """Fill the table of word pairs, and keep it only if it lowers the validation loss.

    A count of words cannot tell a label such as "mixed", and then does much harm. The training texts do not show that.
    """
    table = reader.model.topics.word_pairs.zero_()
    loss_without = calibrate(reader, texts.validation)  # first, or an overconfident encoder would outvote the words
    if loss_without is None:
        return
    fit_word_pairs(reader, texts.train, seed)
    loss_with = calibrate(reader, texts.validation)
    if loss_with is None or loss_with >= loss_without:
        table.zero_()
        calibrate(reader, texts.validation)


def consult_judge(
    reader: ModelReader, texts: TrainingTexts, description: Description, notes: Notes, judge: Judge, task: str,
    seed: int,
) -> None:  # fmt: skip
    """Have the names scored, and the sides given their remarks. The model is whole without either."""
    model = reader.model
    model.config.summary["settings"]["judge"] = judge.description
    try:
        audit(reader, [*texts.evaluation[:1], texts.train], notes.readings, judge, task, seed)
        if model.config.has_codebook and model.config.has_sides:
            write_remarks(model, description.clauses, judge, task)
    except JudgeError as error:
        logger.warning(f"The model is trained, but the judge did not finish checking its names. {error}")


def record_run(model: ConceptPreTrainedModel, texts: TrainingTexts, settings: dict[str, Any]) -> None:
    config, train, earlier_rows = model.config, texts.train, known_rows(model)
    source, are_ids = config.name_or_path, texts.encode.numbers_are_ids
    config.training_summary = TrainingSummary(
        settings={"training_texts": len(train), "context": config.context, **settings},
        text_pairs=train.pairs is not None,
        numbers_are_ids=config.summary.get("numbers_are_ids") if are_ids is None else are_ids,
        card={"base_model": source} if source and not Path(source).exists() else {},
    )
    if config.has_labels:  # texts alone tell it nothing of any later label
        record_rows(model, earlier_rows, train.texts, train.pairs)


def record_metrics(reader: ModelReader, texts: TrainingTexts, topic_column: str | None) -> None:
    model, validation = reader.model, texts.validation
    model.config.forget_metrics()
    if validation is not None:
        assert validation.labels is not None
        logits = reader.predict(validation, task="Validating").logits
        basis = find_basis(model, len(validation), validation.texts, validation.pairs, texts.train.imitates)
        publish(
            model, "validation", basis.metrics(logits.numpy(), validation.labels.numpy(), model.problem_type), basis
        )
    if topic_column and model.config.shares_topics:
        model.config.summary["categories"] = measure_categories(reader, texts.train, validation, topic_column)


def advice(model: ConceptPreTrainedModel, validation: TokenizedTexts | None) -> list[str]:
    """What the user should know of a model that has just been trained."""
    return list(filter(None, [_on_context(model), _on_mute_labels(model), _on_gaps(model, validation)]))


def _on_mute_labels(model: ConceptPreTrainedModel) -> str | None:
    """A codebook that is older than a label may have no topic for it."""
    config = model.config
    if not config.topics_decide or model.problem_type == REGRESSION:
        return None
    named = [concept for concept in config.live_concepts if concept not in config.other_concepts]
    spoken_for = set(model.contribution_weights()[0][:, named].argmax(0).tolist())
    mute = [name for label, name in config.id2label.items() if label not in spoken_for]
    mending = "Add a topic to the codebook, or give a larger --num-topics to have some found."
    return f"No topic speaks for {listing(mute)} above all other labels. {mending}" if mute else None


def _on_context(model: ConceptPreTrainedModel) -> str | None:
    if not model.config.reads_pairs or model.config.reads_whole_text:
        return None
    return (
        f"Each {model.config.context} of a pair is read alone, so the model cannot compare the two texts. --context "
        "text (context='text') lets the encoder see it all, but a concept may then mark words for what is said "
        "elsewhere."
    )


def _on_gaps(model: ConceptPreTrainedModel, validation: TokenizedTexts | None) -> str | None:
    if validation is None or validation.labels is None:
        return None
    names = unmeasured_labels(validation.labels.tolist(), task_of(model))
    return f"The validation data has no text labelled {listing(names)}, so that is not measured." if names else None
