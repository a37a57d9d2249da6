"""A large file, read in parts, gives what it would give whole."""

import json

import pandas as pd
import pytest

from concept_models import InputError
from concept_models.data import delimited, files, streaming
from concept_models.data.loading import stream_inputs

TEXTS = [*(f'plain, "{n}"; text\nover two lines' for n in range(60)), "", "café NA", *map(str, range(9))]
FRAME = pd.DataFrame({"id": [f"row-{n}" for n in range(len(TEXTS))], "Text": TEXTS})
FILES = {
    "a.csv": FRAME.to_csv(index=False).encode(),
    "marked.csv": FRAME.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig"),
    "windows.csv": ("Our reviews\n\n" + FRAME.to_csv(index=False, sep=";")).encode("cp1252"),
    "wide.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "a.jsonl": FRAME.to_json(orient="records", lines=True, force_ascii=False).encode(),
    "document.json": FRAME.to_json(orient="records", indent=1).encode(),
    "a.parquet": FRAME.to_parquet(),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(streaming, "WHOLE_FILE_BYTES", 200)
    monkeypatch.setattr(streaming, "ROWS_PER_TABLE", 7)
    monkeypatch.setattr(files, "PARQUET_ROWS", 7)
    monkeypatch.setattr(delimited, "LAYOUT_CHARACTERS", 500)


@pytest.mark.parametrize("name", FILES)
def test_parts_add_up_to_the_file(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    chunks = [chunk.inputs["text"] for chunk in stream_inputs(tmp_path / name)]
    assert [text for chunk in chunks for text in chunk] == TEXTS
    assert len(chunks) == 1 if name == "document.json" else max(map(len, chunks)) < 14


def test_empty_rows_survive_wherever_the_parts_end(tmp_path):
    texts = [text for gap in range(16) for text in (f"text {gap}", *[""] * gap)] + ["the end"]
    (tmp_path / "a.csv").write_text("text,id\n" + "".join(f"{text},\n" for text in texts))
    assert [text for chunk in stream_inputs(tmp_path / "a.csv") for text in chunk.inputs["text"]] == texts


def test_a_late_quote_in_research_data_stays_a_character(tmp_path):
    texts = ["no quote here"] * 70 + ['"Unclosed, he said']
    (tmp_path / "a.tsv").write_text("text\tid\n" + "".join(f"{text}\t1\n" for text in texts))
    assert [text for chunk in stream_inputs(tmp_path / "a.tsv") for text in chunk.inputs["text"]] == texts


@pytest.mark.parametrize(
    ("name", "row", "bad"),
    [("a.csv", "one more,1\n", "a,b,c\n"), ("a.jsonl", json.dumps({"text": "more"}) + "\n", "{\n")],
)
def test_a_late_mistake_is_named_by_its_line(tmp_path, name, row, bad):
    (tmp_path / name).write_text(("text,id\n" if name == "a.csv" else row) + row * 99 + bad + row)
    with pytest.raises(InputError, match="line 10[12]"):
        list(stream_inputs(tmp_path / name))
