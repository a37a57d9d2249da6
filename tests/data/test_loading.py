import json
import logging
from unittest.mock import Mock

import datasets
import huggingface_hub
import pytest

from concept_models.data.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task
from concept_models.data.loading import DataOptions, load_evaluation_data, load_training_data, stream_inputs
from concept_models.errors import InputError

SENTIMENT = Task(SINGLE_LABEL, ("bad", "good"))
TEXTS = [f"visit number {i}" for i in range(20)]


def reviews(header="text,label", labels=("bad", "good")):
    return "\n".join([header, *(f"{text},{labels[i % len(labels)]}" for i, text in enumerate(TEXTS))]) + "\n"


def label_of(data):
    return {row["text"]: row["label"] for split in data.values() for row in split}


def class_labelled(ids):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["2 stars", "1 star"]))
    return datasets.Dataset.from_dict({"text": TEXTS[: len(ids)], "label": ids}, features=features)


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="data.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return write_file


def test_a_file_is_split_and_its_unusable_rows_are_counted(write, caplog):
    caplog.set_level(logging.INFO)
    data, task = load_training_data(write(reviews() + ",good\nno label,\nlookup failed,#N/A\n"))
    assert task == SENTIMENT
    assert list(data) == ["train", "validation"]
    assert sorted(data["validation"].labels) == [0, 1]
    assert label_of(data) == {text: i % 2 for i, text in enumerate(TEXTS)}
    assert "skipped 1 row with no text (line 22)" in caplog.text
    assert "skipped 2 rows with no label (lines 23, 24)" in caplog.text
    assert "texts from 'text', labels from 'label'" in caplog.text


@pytest.mark.parametrize("header", [" Text ,LABEL", "Review,Sentiment", "Kommentar,Urteil", "Customer review,Verdict"])
def test_obvious_columns_are_found(write, header):
    data, task = load_training_data(write(reviews(header)))
    assert (task, label_of(data)[TEXTS[1]]) == (SENTIMENT, 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (reviews("text,rating,topic", ["1,a", "2,b"]), {}, "--label-column with one of 'rating', 'topic'"),
        ("a,b,label\nso good,very nice,x\nso bad,not nice,y\n", {}, "--text-column with one of 'a', 'b'"),
        (reviews("Nice place,good"), {}, "seems to have no header"),
        (reviews(), {"label_column": "stars"}, "no column 'stars'. Its columns: 'text', 'label'"),
        (reviews(), {"text_column": "text", "label_column": "text"}, "both the texts and the labels"),
        (reviews("text,id", range(20)), {}, "'id' has 20 different values"),
        (reviews(labels=["good"]), {}, "data.csv: The column 'label' has only one label"),
        (reviews("text,a,b", ["1,0", "0,2"]), {"label_column": "a,b"}, "line 3: each of several label columns"),
        (reviews("text,a,b", ["1,0", "0,1"]), {}, "give them all: --label-column 'a,b'"),
        ("text\nfine\n", {}, "no column of labels"),
        (reviews() + "x" * 1_000_001 + ",good", {}, "line 22: the text has 1,000,001 characters"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_mistakes_get_a_clear_message(write, content, options, message):
    with pytest.raises(InputError, match=message):
        load_training_data(write(content), DataOptions(**options))


def test_the_authors_layout(write, tmp_path):
    for name, count in {"train.json": 6, "val.json": 3, "test.json": 2}.items():
        write("\n".join(json.dumps({"content": TEXTS[i], "label": i % 2}) for i in range(count)), name)
    data, task = load_training_data(tmp_path)
    assert ({name: len(rows) for name, rows in data.items()}, task.label_names) == (
        {"train": 6, "validation": 3, "test": 2},
        ("0", "1"),
    )
    assert len(load_evaluation_data(tmp_path, task)) == 2
    assert len(load_evaluation_data(tmp_path, task, split="dev")) == 3


def test_class_labels_in_parquet_and_an_unlabelled_test_split(tmp_path):
    for split, ids in {"train": [0, 1, -1, 1], "validation": [1], "test": [-1, -1]}.items():
        class_labelled(ids).to_parquet(tmp_path / f"{split}.parquet")
    data, task = load_training_data(tmp_path)
    assert task.label_names == ("2 stars", "1 star")
    assert {split: data[split].labels for split in data} == {"train": [0, 1, 1], "validation": [1]}
    assert load_evaluation_data(tmp_path, Task(SINGLE_LABEL, ("1 star", "2 stars"))).labels == [0]
    assert load_evaluation_data(tmp_path, task, require_labels=False).columns == {"text": TEXTS[:2]}
    assert load_training_data(tmp_path, problem_type=REGRESSION)[0]["train"].labels == [2.0, 1.0, 1.0]


def test_an_unseen_label_stops_training_before_it_starts(write, tmp_path):
    write(reviews(), "train.csv")
    write("text,label\nso so,neutral\n", "test.csv")
    with pytest.raises(InputError, match=r"test.csv: .* not in the training data: 'neutral'"):
        load_training_data(tmp_path)


def test_a_trained_models_task_is_kept(write):
    task = Task(SINGLE_LABEL, ("Good", "neutral", "Bad"))
    data, same = load_training_data(write(reviews()), task=task)
    assert (same, label_of(data)[TEXTS[0]], label_of(data)[TEXTS[1]]) == (task, 2, 0)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (reviews("text,food,service", ["1,1", "0,0", "FALSE,yes"]), DataOptions(label_column="food, service")),
        (reviews(labels=["food; service", "", "service"]), DataOptions()),
    ],
    ids=["columns", "cells"],
)
def test_multi_label(write, content, options):
    data, task = load_training_data(write(content), options, MULTI_LABEL)
    expected = [[1.0, 1.0], [0.0, 0.0], [0.0, 1.0]]
    assert task == Task(MULTI_LABEL, ("food", "service"))
    assert [label_of(data)[text] for text in TEXTS[:3]] == expected
    assert load_evaluation_data(write(content), task).labels[:3] == expected


def test_pairs_and_regression(write):
    path = write(reviews("source,translation,hter", ["Besuch,0.5", "Gast,-1", "Gast,NA"]))
    data, task = load_training_data(path, DataOptions("source", "translation", "hter"))
    assert (task, sum(map(len, data.values()))) == (Task(REGRESSION, ("hter",)), 14)
    row = load_evaluation_data(path, task, DataOptions("source", "translation"), pairs=True)[1]
    assert row == {"text": TEXTS[1], "text_pair": "Gast", "label": -1.0}
    with pytest.raises(InputError, match="--text-pair-column"):
        next(stream_inputs(path, DataOptions("source"), pairs=True))


def test_texts_are_exactly_as_given_and_line_up_with_the_rows(write):
    path = write('id,text\n1,"  two\r\nlines "\n2,\n3,NA\n4,007\n')
    assert next(stream_inputs(path)).inputs == {"text": ["  two\r\nlines ", "", "NA", "007"]}


def test_rows_keep_their_places_and_other_columns(write):
    rows = next(stream_inputs(write("id,text\n7,first\n,\n\n9,last\n")))
    assert (rows.inputs["text"], rows.numbers) == (["first", "", "last"], [2, 3, 5])
    assert rows.other_cells() == [{"id": "7"}, {"id": ""}, {"id": "9"}]
    assert next(stream_inputs(write("text\nfirst\n\nlast\n"))).inputs["text"] == ["first", "", "last"]


def test_ids_joined_by_commas_are_not_taken_for_decimals(write):
    def tsv(*labels):
        return write(
            "text\tlabel\n" + "".join(f"{t}\t{labels[at % len(labels)]}\n" for at, t in enumerate(TEXTS)), "a.tsv"
        )

    with pytest.raises(InputError, match=f"{MULTI_LABEL} or --problem-type {REGRESSION}"):
        load_training_data(tsv("0", "1", "2", "0,2", "1,2"))
    data, task = load_training_data(tsv("0", "1", "2", "0,2", "1,2"), problem_type=MULTI_LABEL)
    assert (task.label_names, label_of(data)[TEXTS[3]]) == (("0", "1", "2"), [1, 0, 1])
    assert label_of(load_training_data(tsv("3", "3,5", "4", "4,5", "5"))[0])[TEXTS[1]] == 3.5


def test_half_an_emoji_is_replaced(write):
    assert next(stream_inputs(write('["cut \\ud83d"]', "a.json"))).inputs == {"text": ["cut \ufffd"]}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    hub = Mock()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "is_offline_mode", lambda: False)
    monkeypatch.setattr(huggingface_hub, "dataset_info", hub.info)
    monkeypatch.setattr(datasets, "load_dataset", hub.load)
    return hub


def test_a_hub_data_set(hub):
    hub.load.return_value = {"train": class_labelled([0, 1, 1]), "dev": class_labelled([1])}
    data, task = load_training_data("someone/reviews:english")
    hub.load.assert_called_once_with("someone/reviews", "english")
    assert (data["validation"][0], task.label_names) == ({"text": TEXTS[0], "label": 1}, ("2 stars", "1 star"))


def test_a_missing_hub_data_set(hub):
    hub.info.side_effect = OSError("404")
    with pytest.raises(InputError, match="no such file or folder, and it could not be loaded from the Hub"):
        load_training_data("someone/reviews")
    hub.load.assert_not_called()


@pytest.mark.parametrize("source", ["reviews", "reviews.csv", "dta/reviews.csv", "data/reviews", "./a", "a/b/c", ""])
def test_a_mistyped_path_does_not_reach_the_network(hub, tmp_path, source):
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match="no such file or folder"):
        load_training_data(source)
    assert not hub.mock_calls
