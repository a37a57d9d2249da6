"""A large file, read in parts, gives what it would give whole."""

import json
import tracemalloc

import pandas as pd
import pytest

from concept_models import InputError
from concept_models.data import files, loading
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
    monkeypatch.setattr(files, "SAMPLE_BYTES", 200)
    monkeypatch.setattr(loading, "ROWS_PER_TABLE", 7)


@pytest.mark.parametrize("name", FILES)
def test_parts_add_up_to_the_file(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    chunks = [chunk.inputs["text"] for chunk in stream_inputs(tmp_path / name)]
    assert [text for chunk in chunks for text in chunk] == TEXTS
    assert max(map(len, chunks)) == (len(TEXTS) if name == "document.json" else 7)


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


@pytest.mark.parametrize("count", [6, 7, 8, 14])
def test_only_the_last_row_is_taken_for_a_total_wherever_the_parts_end(tmp_path, count):
    (tmp_path / "a.csv").write_text("text,id\n" + "Total,5\n" * (count + 1))
    assert sum(map(len, stream_inputs(tmp_path / "a.csv"))) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(4))
def test_the_sample_for_the_encoding_cuts_no_character(tmp_path, encoding, shift):
    text = "x" * shift + "很好吃😀" * 40
    (tmp_path / "a.csv").write_text(f"text\n{text}\n", encoding)
    assert next(stream_inputs(tmp_path / "a.csv")).inputs["text"] == [text]


@pytest.mark.parametrize(("name", "header", "row"), [("a.csv", "text\n", "%s\n"), ("a.jsonl", "", '{"text": "%s"}\n')])
def test_a_large_file_is_never_held_whole(tmp_path, name, header, row):
    (path := tmp_path / name).write_text(header + row % ("some words " * 100) * 3000)
    tracemalloc.start()
    count = sum(map(len, stream_inputs(path)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 3000 and peak < path.stat().st_size / 4
