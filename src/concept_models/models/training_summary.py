"""What a configuration records of its model's training. It is saved as JSON, and any field may be absent."""

from typing import Any, TypedDict


class MeasuredOn(TypedDict, total=False):
    texts: int
    held_out: bool | None  # whether the model was trained on none of them; `None` if it does not know
    is_agreement: bool  # whether the labels are another classifier's, and not people's


class TrainingSummary(TypedDict, total=False):
    settings: dict[str, Any]  # as the card lists them
    card: dict[str, Any]  # its metadata
    text_pairs: bool
    numbers_are_ids: bool | None  # against labels that are named by numbers
    is_stand_in: bool
    training_rows: str  # a digest of the file of their hashes, which ties that file to its model
    metrics: dict[str, float]  # each named for its split, as "test_accuracy" is
    measured_on: dict[str, MeasuredOn]  # by split
    overview: dict[str, Any]  # the figures that head the report and the card
    categories: dict[str, Any]  # how well the user's own topics are found
