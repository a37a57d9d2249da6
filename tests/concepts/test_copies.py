import pytest
from hypothesis import given
from hypothesis import strategies as st

from concept_models.concepts.copies import first_copies


@pytest.mark.parametrize(
    ("first", "second", "are_copies"),
    [
        ("Order 12 is late!", "order  #9876 is LATE", True),
        ("my e-mail isn't sent", "My email isnt sent", True),
        ("the parcel never came here", "the package never came here", True),
        ("the parcel never came here", "sadly the parcel never came here", True),
        ("包裹一直没有到", "包裹一直都没有到。", True),
        ("the soup was cold", "the soup was good", False),
        ("the parcel never came here", "the package never got here", False),
        ("the parcel never came here", "the never parcel came here", False),
        ("包裹一直没有到", "电池一直充不满", False),
        ("great 😀", "great 😡", False),
    ],
)
def test_near_copies(first, second, are_copies):
    assert first_copies([first, "other", second]).tolist() == [0, 1, 0 if are_copies else 2]


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=6).map(" ".join), max_size=20), st.randoms())
def test_the_groups_do_not_depend_on_the_order(texts, random):
    def groups(given):
        firsts = first_copies(given)
        return {frozenset(text for text, own in zip(given, firsts, strict=True) if own == first) for first in firsts}

    assert groups(texts) == groups(random.sample(texts, len(texts)))


def test_very_long_texts_are_compared():
    assert first_copies([f"{'word ' * 50_000}{last} end" for last in ("one", "two")]).tolist() == [0, 0]
