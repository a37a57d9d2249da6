"""The constants of each way to train. A model's configuration keeps those that it was trained with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """What both recipes set. docs/method.md gives the reasons."""

    name: str
    encoder_rate: float  # the learning rate for one layer of width 384
    # Times head_learning_rate. The classifier has few inputs, so its weights must travel far.
    classifier_speed: float


@dataclass(frozen=True)
class TopicRecipe(Recipe):
    """The default recipe, whose concepts are topics on sides."""

    gate_speed: float = 2.0  # times head_learning_rate
    # Times head_learning_rate. A prototype meets few of its own clauses in a batch, and would drift away from them.
    prototype_speed: float = 0.05
    # Times distinctiveness_weight. The two regularisers then pull equally hard; either alone drags the topics astray.
    rival_weight: float = 10.0
    gate_cost: float = 0.2  # of a word's attention, so that a word which says nothing gets none
    first_gate_bias: float = -2.0  # gates start at about an eighth, with room to move both ways
    first_side_spread: float = 2.0  # of the side scores, which start as a probe: few texts give few steps
    first_weight: float = 1.5  # of a side on the label that it speaks for most
    side_coupling: float = 0.3  # of a side's gradient in the classifier goes to each of its concepts
    silent_fillers: int = 200  # function words that hold no concept
    reference_quantile: float = 0.9  # of the training texts are short enough to need no scaling
    probe_penalty: float = 0.5
    explained_evidence: float = 0.8  # the share of the evidence's variance that the sides must span
    ridge_penalty: float = 1e-3
    whitening: float = 0.25  # halfway to full whitening, so that a few directions do not decide every topic
    usual_topics: int = 20
    spare_clusters: float = 0.15  # for each topic, since some clusters will be joined
    twin_likeness: float = 0.68  # the cosine from which two prototypes are one topic
    verdict_likeness: float = 0.21  # a cluster's mean cosine to bare praise or blame, from which it is only that
    far_share: float = 0.2  # at most, of the training clauses hold no topic
    near_enough: float = 0.21  # a clause this near to a prototype always holds its topic
    sharpness: float = 100.0  # a clause is shared between two topics only if their nearness differs by 1/100 or less
    given_precedence: float = 8.0  # times the sharpness, for a topic that the user gave
    context_tolerance: float = 0.02  # the validation score that a narrow context may cost

    def sharpness_of(self, is_given: bool) -> float:
        return self.sharpness * (self.given_precedence if is_given else 1)


PAPER = Recipe("paper", encoder_rate=2e-4, classifier_speed=10)
DEFAULT = TopicRecipe("default", encoder_rate=6e-4, classifier_speed=60)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PAPER)}
