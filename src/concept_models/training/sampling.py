"""The order in which training draws its texts."""

from collections.abc import Callable, Iterator

import numpy as np
import torch


class LengthGroupedSampler(torch.utils.data.Sampler[int]):
    """Shuffled batches of similar length. Only the seed and the epoch set the order, so a run resumes exactly."""

    BATCHES_PER_GROUP = 50

    def __init__(self, lengths: np.ndarray, batch_size: int, seed: int, epoch: Callable[[], int]) -> None:
        # It asks for the epoch, since a resumed run in several processes wraps it too deeply to be told.
        self._lengths, self._batch_size, self._seed, self._epoch = lengths, batch_size, seed, epoch

    def __len__(self) -> int:
        return len(self._lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self._seed, self._epoch()])
        order = random.permutation(len(self))
        whole = len(self) - len(self) % self._batch_size
        groups = np.arange(whole) // (self._batch_size * self.BATCHES_PER_GROUP)
        batches = order[np.lexsort((self._lengths[order[:whole]], groups))].reshape(-1, self._batch_size)
        return iter([*random.permutation(batches).ravel().tolist(), *order[whole:].tolist()])
