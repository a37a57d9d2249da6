"""The constants of discovery. docs/method.md gives the reasons."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DiscoverySettings:
    first_gate_bias: float = -2.0  # gates start at about an eighth, with room to move both ways
    first_side_spread: float = 2.0  # of the side scores, which start as a probe: few texts give few steps
    first_weight: float = 1.5  # of a side on the label that it speaks for most
    silent_fillers: int = 200  # function words that hold no concept
    reference_quantile: float = 0.9  # of the training texts are short enough to need no scaling
    averaging_quantile: float = 0.05  # the same, for a regression whose values are means over a text
    probe_penalty: float = 0.5
    explained_evidence: float = 0.8  # the share of the evidence's variance that the sides must span
    ridge_penalty: float = 1e-3
    common_share: float = 0.35  # at most, of a clause's squared length is the mean. Sentence encoders have about .2.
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


SETTINGS = DiscoverySettings()
