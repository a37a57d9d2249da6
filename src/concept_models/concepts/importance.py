"""How much each concept matters to the predictions (Eq. 8)."""

import numpy as np

from ..models.modeling_concept import ConceptPreTrainedModel


def concept_strengths(model: ConceptPreTrainedModel) -> np.ndarray:
    """(concepts,) what one unit of activation weighs: the classifier's part of Eq. 8."""
    return model.contribution_weights()[0].detach().abs().sum(0).cpu().numpy()


def importance_shares(model: ConceptPreTrainedModel, activations: np.ndarray) -> np.ndarray:
    """Eq. 8 over activations (texts, concepts), as shares of the total: (concepts,)."""
    importances = activations.mean(0) * concept_strengths(model)
    return importances / (importances.sum() or 1)
