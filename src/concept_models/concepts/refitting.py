"""Refitting the classifier to the concepts that are left after an edit."""

from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.labelling import DatasetEncoder, require_labels
from ..errors import InputError
from ..inference.ignoring import as_trained
from ..inference.reader import ModelReader
from ..inference.tokenized import TokenizedTexts
from ..models.modeling_concept import ConceptPreTrainedModel
from ..storage.training_rows import known_rows, record_rows
from .fitting import fit_linear
from .importance import importance_shares

CLASSIFIER_PENALTY = 0.5


def refit_classifier(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase, dataset: Any) -> None:
    """Fit the model's linear classifier anew, in place, on a labelled data set. The concepts stay as they are."""
    require_labels(model, "Refitting")
    encoded = DatasetEncoder(model)(dataset)
    examples = TokenizedTexts(encoded, as_trained(tokenizer, model.config))
    if examples.labels is None:
        raise InputError(f"Refitting needs a 'label' column. The columns are: {', '.join(encoded.table.columns)}.")
    activations = ModelReader(model, show_progress=True).predict(examples, task="Refitting").activations
    fitted = fit_linear(activations, examples.labels, model.config.num_labels, model.problem_type, CLASSIFIER_PENALTY)
    model.classifier.load_state_dict(fitted.state_dict())
    if model.config.is_trained:
        model.config.concept_importances = importance_shares(model, activations.numpy()).tolist()
    model.config.forget_results()
    record_rows(model, known_rows(model), examples.texts, examples.pairs)
