"""How `themes` and `compare` put their counts and their test into words, alike on a page and in a terminal."""

from ..analysis.statistics import least_clear_rise
from .markup import percent

MODEST_SHARE = 0.05  # groups in which a new topic of this share would go unnoticed are small


def share_and_count(texts: int, total: int) -> str:
    return f"{percent(texts / total)} ({texts:,} of {total:,})"


def smallness_note(total: int, other_total: int, topics: int, are_typical: bool = False) -> str:
    """What two groups of these sizes cannot show. It is empty for large ones."""
    least = least_clear_rise(total, other_total, topics)
    sizes = f"{'a typical ' if are_typical else ''}{other_total:,} and {total:,} texts"
    if least is None:
        return f"The groups are too small: with {sizes}, no difference can be clear."
    if least <= MODEST_SHARE * total:
        return ""
    return (
        f"The groups are too small for a modest difference to show. With {sizes}, "
        f"a topic must go from none to about {share_and_count(least, total)} to be clear."
    )
