"""k-means over weighted unit vectors."""

import torch
from sklearn.cluster import kmeans_plusplus
from torch.nn import functional as F

MOST_DRAWS = 20_000
RESTARTS = 8
ITERATIONS = 40


def cluster(points: torch.Tensor, weights: torch.Tensor, count: int, seed: int) -> torch.Tensor:
    """The best of several starts, as unit vectors (count, width)."""
    draws = min(MOST_DRAWS, 4 * int(weights.count_nonzero())) + count
    generator = torch.Generator().manual_seed(seed)
    drawn = points[torch.multinomial(weights + 1e-12, draws, replacement=True, generator=generator)]

    def run(start: int) -> torch.Tensor:
        first, _ = kmeans_plusplus(drawn.numpy(), count, random_state=(seed * RESTARTS + start) % 2**32)
        centres = torch.from_numpy(first)
        for _ in range(ITERATIONS):
            members = torch.cdist(drawn, centres).argmin(1)
            sizes = torch.bincount(members, minlength=count)[:, None]
            means = torch.zeros_like(centres).index_add_(0, members, drawn) / sizes
            before, centres = centres, torch.where(sizes > 0, means, centres)
            if torch.equal(before, centres):
                break
        return centres

    def spread(centres: torch.Tensor) -> float:
        return float(torch.cdist(drawn, centres).amin(1).square().sum())

    return F.normalize(min(map(run, range(RESTARTS)), key=spread), dim=-1)
