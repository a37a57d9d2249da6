"""What a column is, is decided from all that it holds."""

import csv
import json
import logging

import pytest
from datasets import Dataset

from concept_models import InputError
from concept_models.data import streaming
from concept_models.data.groups import Grouping, group_order
from concept_models.data.labels import MULTI_LABEL
from concept_models.data.loading import DataOptions, load_training_data, read_inputs, stream_inputs
from concept_models.data.spreadsheets import as_cell

TEXTS = [f"The soup was {word} on day {day}." for day in range(15) for word in ("rich", "cold")]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def texts_of(path, **options):
    return [text for chunk in stream_inputs(path, DataOptions(**options)) for text in chunk.inputs["text"]]


def groups(column, cells, dates=None):
    return list(map(Grouping(column, cells, dates), cells))


@pytest.mark.parametrize(
    ("column", "cells", "dates", "expected"),
    [
        ("month", ["Nov-24", "Nov-25", "Dec '25"], None, ["2024-11", "2025-11", "2025-12"]),
        ("when", ["12/31/99", "1/2/00", "unknown"], None, ["1999-12", "2000-01", "unknown"]),
        ("when", ["31 Dec 69", "1 Jan 68"], None, ["1969-12", "2068-01"]),
        ("when", ["03/04/2026"], "day-first", ["2026-04"]),
        ("when", ["03.04.2026"], "month-first", ["2026-03"]),
        ("Datum", ["5.2.10"], None, ["2010-02"]),
        ("posted", [40001], "day-first", ["2009-07"]),
        ("created_at", [40001], None, ["2009-07"]),
    ],
)
def test_dates(column, cells, dates, expected):
    assert groups(column, cells, dates) == expected


@pytest.mark.parametrize(
    ("column", "cells", "dates"),
    [
        ("app_version", ["5.2.9", "5.2.10", "6.2.10", "5.3.10"], None),
        ("app_version", ["5.2.10", "6.2.10"], None),
        ("created_by", ["40001", "40002", "40003"], None),
        ("day", ["24 Nov", "Nov 25"], None),  # which year, only the clock could say
        ("batch", ["2026-03-04", "2026-03-05"], "none"),
    ],
)
def test_not_dates(column, cells, dates):
    assert groups(column, cells, dates) == cells


def test_an_unclear_column_is_refused_and_a_choice_is_announced(caplog):
    with pytest.raises(InputError, match="--dates day-first"):
        Grouping("when", ["25.03.2026", "03/04/2026"])
    with pytest.raises(InputError, match="'31/31/2026' is none.*--dates none"):
        Grouping("when", ["25/03/2026", "26/03/2026", "31/31/2026"])
    with caplog.at_level(logging.INFO):
        Grouping("when", [f"2026-03-04T10:00:{second:04}" for second in range(2000)])
    assert "holds dates" in caplog.text and "--dates none" in caplog.text


def test_months_and_versions_sort_in_time():
    for names in (["January", "feb", "March", "April"], ["5.2.9", "5.2.10", "6.1.1"]):
        assert sorted(names[1:] + names[:1], key=group_order) == names


@pytest.mark.parametrize("flags", [(0, 1), ("good", "bad")])
def test_what_a_column_holds_outranks_its_name(tmp_path, flags):
    rows = [("guest_reviews", "feedback"), *((text, flags[at % 2]) for at, text in enumerate(TEXTS))]
    assert texts_of(write(tmp_path / "a.csv", rows)) == TEXTS


def test_a_forms_questions_are_a_header(tmp_path):
    header = ("Timestamp", "How would you rate your visit today?", "Please tell us what we could do better")
    rows = [(f"2025/03/{at + 1:02} 1:00:00 PM GMT+1", at % 5, text) for at, text in enumerate(TEXTS)]
    assert texts_of(write(tmp_path / "a.csv", [header, *rows])) == TEXTS
    with pytest.raises(InputError, match="no header"):
        texts_of(write(tmp_path / "b.csv", [row[::-1] for row in rows]))


@pytest.mark.parametrize("count", [1, 2])
def test_further_rows_of_headings_are_named_and_can_be_skipped(tmp_path, cli, trained, count):
    headings = [("Start Date", "Rate your visit", "Tell us why"), [f'{{"ImportId":"{name}"}}' for name in "abc"]]
    rows = [("2025-03-14 10:00:00", at % 5, text) for at, text in enumerate(TEXTS)]
    path = write(tmp_path / "a.csv", [("StartDate", "Q1", "Q2"), *headings[:count], *rows])
    assert f"--skip-rows {count} " in cli("themes", trained, path, status=1)
    assert json.loads(cli("themes", trained, path, "--skip-rows", count, "--json"))["groups"][0]["texts"] == 30
    assert len(texts_of(path, skip_rows=0)) == 30 + count


def test_one_word_among_numbers_is_no_heading(tmp_path):
    rows = [("text", "stars"), *((text, at % 5 if at else "unknown") for at, text in enumerate(TEXTS))]
    assert texts_of(write(tmp_path / "a.csv", rows)) == TEXTS


def test_annotation_exports(tmp_path, caplog):
    def labelled(*labels):
        return write(tmp_path / "a.csv", [("text", "label"), *zip(TEXTS, labels * 15, strict=False)])

    path = labelled("food", "C#", "food#service")
    load_training_data(path)
    assert "'food#service' counts as one label" in caplog.text
    assert load_training_data(path, problem_type=MULTI_LABEL)[1].label_names == ("C#", "food", "service")
    for cell in ('{"choices": ["food", "noise"]}', '[{"start": 0, "labels": ["food"]}]'):
        with pytest.raises(InputError, match="holds JSON"):
            load_training_data(labelled("food", cell), problem_type=MULTI_LABEL)
    lines = [json.dumps({"text": text, "label": [["a"], ["b"], []][at % 3]}) for at, text in enumerate(TEXTS)]
    (path := tmp_path / "a.jsonl").write_text("\n".join(lines))
    load_training_data(path)
    assert "10 of 30 rows have an empty list" in caplog.text


def test_a_field_may_first_come_late_in_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "WHOLE_FILE_BYTES", 500)
    monkeypatch.setattr(streaming, "ROWS_PER_TABLE", 8)
    records = [{"text": text} | ({"date": "2026-03-04"} if at > 20 else {}) for at, text in enumerate(TEXTS)]
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    cells = [row["date"] for chunk in stream_inputs(path) for row in chunk.other_cells()]
    assert cells == [None] * 21 + ["2026-03-04"] * 9


def test_a_data_sets_transform_is_applied():
    redacted = Dataset.from_dict({"raw": ["call Ann now"]}).with_transform(
        lambda batch: {"text": [text.replace("Ann", "NAME") for text in batch["raw"]]}
    )
    assert read_inputs(redacted).inputs["text"] == ["call NAME now"]


def test_a_number_stays_a_number_in_a_spreadsheet_and_a_formula_text():
    numbers, others = ["-2.5", "-1001", "+1", "-1,5", "-3e-4"], ["-2+3", "-1\n=1", "+441632960000", "-A1", "=1"]
    assert list(map(as_cell, numbers + others)) == numbers + [f"'{cell}" for cell in others]
