"""The common part of the metrics."""

from typing import Any, ClassVar

import datasets
import evaluate

NUMBER = datasets.Value("float64")  # an integer feature would truncate silently
NUMBERS = datasets.List(NUMBER)
WORDS = datasets.List(datasets.Value("string"))


class OfflineMetric(evaluate.Metric):
    """An `evaluate` module that is made directly, since `evaluate.load` needs the network."""

    columns: ClassVar[dict[str, Any]]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _build_data_dir(self) -> str:
        """`evaluate` would make a folder under HF_HOME, which may be read-only, and then write nothing there."""
        return ""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=datasets.Features(self.columns))
