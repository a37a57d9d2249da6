"""What follows the last training step: the head's last fits, the concepts' names, and the record of the run."""

from pathlib import Path
from typing import Any

from ..concepts.discovery.categories import measure_categories
from ..concepts.discovery.sides import name_sides, side_weights
from ..concepts.naming import describe_concepts
from ..concepts.wording import fit_wording
from ..data.labelling import task_of
from ..data.labels import unmeasured_labels
from ..data.tables import listing
from ..inference.excerpts import Exemplar
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..metrics.basis import find_basis, publish
from ..models.modeling_concept import ConceptPreTrainedModel
from ..models.training_summary import TrainingSummary
from ..storage.training_rows import known_rows, record_rows
from .arguments import ConceptTrainingArguments
from .recipes import recipe_of
from .texts import TrainingTexts


def finish_training(
    reader: ModelReader, texts: TrainingTexts, args: ConceptTrainingArguments
) -> dict[int, tuple[Exemplar, ...]]:
    """Returns each concept's exemplars."""
    model, config, recipe = reader.model, reader.model.config, recipe_of(reader.model)
    if config.shares_topics:
        fit_wording(reader, texts.train, texts.validation, args.seed)
        if not config.is_trained:
            config.side_names = name_sides(side_weights(model), config.id2label, model.problem_type)
    exemplars = describe_concepts(reader, texts.train, args.seed, merge_duplicates=config.gated)
    config.context = config.context or "text"
    settings = {name: getattr(args, name) for name in ("trainable_layers", "num_train_epochs", "seed")}
    record_run(
        model, texts, settings | {"recipe": recipe.name, "learning_rate": recipe.encoder_learning_rate(model, args)}
    )
    record_metrics(reader, texts, args.topic_column)
    return exemplars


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


def describe_gaps(model: ConceptPreTrainedModel, validation: TokenizedTexts | None) -> str | None:
    if validation is None or validation.labels is None:
        return None
    names = unmeasured_labels(validation.labels.tolist(), task_of(model))
    return f"The validation data has no text labelled {listing(names)}, so that is not measured." if names else None
