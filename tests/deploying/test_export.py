import json
import logging
import runpy
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import onnxruntime
import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import reviews
from transformers import AutoConfig, AutoModel, AutoTokenizer

from concept_models import edit_concepts, workflows
from concept_models.deploying.graph import ConceptGraph
from concept_models.deploying.quantizing import EvenLinear, quantize, with_even_layers
from concept_models.inference.exported import OUTPUT_NAMES
from concept_models_cli import main

FORMAT_1 = Path(__file__).parents[1] / "formats" / "model-1"


def edit(source, folder, **config):
    model = AutoModel.from_pretrained(source, window_length=16, **config)
    if getattr(model.head, "word_pairs", None) is not None:  # training may have left it empty
        model.head.word_pairs.normal_(std=0.1, generator=torch.Generator().manual_seed(0))
    first, second, third = model.config.live_concepts[:3]
    edit_concepts(model, disable=[first], merge=[(second, third)]).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def edited(trained, tmp_path_factory):
    return edit(trained, tmp_path_factory.mktemp("edited"))


@pytest.fixture(scope="module")
def exported(edited, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert main(["export", str(edited), "--output", str(folder)]) == 0
    return folder


def test_the_graph_gives_the_models_outputs_at_any_size(edited, exported):
    assert_same_outputs(edited, exported)


@pytest.mark.parametrize("head", ["slots", "topics"])
def test_so_does_that_of_a_model_which_reads_whole_texts(cli, trained, tmp_path, head):
    edited = edit(FORMAT_1 if head == "slots" else trained, tmp_path / "edited", context="text")
    cli("export", edited, "--output", tmp_path / "exported")
    assert_same_outputs(edited, tmp_path / "exported")


def assert_same_outputs(edited, exported):
    model, tokenizer = AutoModel.from_pretrained(edited), AutoTokenizer.from_pretrained(exported)
    session, words = onnxruntime.InferenceSession(exported / "model.onnx"), " ".join(reviews(30)["text"]).split()

    @settings(max_examples=40)
    @given(st.lists(st.integers(0, 70), min_size=1, max_size=4), st.sampled_from(["left", "right"]))
    def check(lengths, side):
        inputs = tokenizer([" ".join(words[:n]) for n in lengths], padding=True, padding_side=side, return_tensors="pt")
        found = session.run(OUTPUT_NAMES, {name: values.numpy() for name, values in inputs.items()})
        for actual in (ConceptGraph(model)(**inputs), tuple(map(torch.from_numpy, found))):
            torch.testing.assert_close(actual, model(**inputs).to_tuple(), atol=1e-4, rtol=1e-4)

    check()
    assert b"site-packages" not in (exported / "model.onnx").read_bytes()


def explained(cli, folder):
    texts = [*reviews(40)["text"], "", "rude service, " * 3000]
    return [json.loads(line) for line in cli("explain", folder, *texts, "--json").splitlines()]


def assert_int8_keeps_the_labels(cli, source, int8):
    assert b"MatMulInteger" in (int8 / "model.onnx").read_bytes()
    assert (
        sum(a["label"] == b["label"] for a, b in zip(explained(cli, source), explained(cli, int8), strict=True)) >= 40
    )


def test_an_export_in_int8_keeps_the_labels(cli, tmp_path):
    with patch.object(logging.root, "handlers", []):  # as outside pytest
        cli("export", FORMAT_1, "--output", tmp_path / "int8", "--int8")
        assert not logging.root.handlers  # one would print every later message twice
    assert_int8_keeps_the_labels(cli, FORMAT_1, tmp_path / "int8")


def test_so_does_a_graph_that_finds_clauses(cli, edited, exported, tmp_path):
    int8 = shutil.copytree(exported, tmp_path / "int8")  # such a graph is by far the slowest to trace
    quantize(int8 / "model.onnx", AutoConfig.from_pretrained(int8))
    assert_int8_keeps_the_labels(cli, edited, int8)


def test_explain_runs_on_an_export(cli, edited, exported, data):
    for expected, actual in zip(explained(cli, edited), explained(cli, exported), strict=True):
        assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-4)
        assert [c["name"] for c in actual["concepts"]] == [c["name"] for c in expected["concepts"]]
    assert "exported model" in cli("evaluate", exported, data, status=1)
    assert "--overwrite" in cli("export", edited, "--output", exported, status=1)


@pytest.mark.parametrize("texts", [["rude service, but great food"], ["", "slow service. great food"]])
def test_a_short_input_goes_to_the_graph_whole_and_gives_the_same(cli, edited, exported, texts):
    own, found = (cli("explain", folder, *texts, "--json").splitlines() for folder in (edited, exported))
    for expected, actual in zip(map(json.loads, own), map(json.loads, found), strict=True):
        assert actual["scores"] == pytest.approx(expected["scores"], abs=1e-4)


def test_even_layers_change_nothing_and_keep_a_huge_dimension_from_drowning_the_rest(model, tokenizer):
    inputs = tokenizer(reviews(20)["text"][:], padding=True, return_tensors="pt")
    with torch.no_grad():
        model.base_model.embeddings.LayerNorm.bias[0] = 1000
        even, seen = with_even_layers(model, tokenizer), []
        torch.testing.assert_close(even(**inputs).logits, model(**inputs).logits, atol=1e-2, rtol=1e-2)
        first = next(part for part in even.modules() if isinstance(part, EvenLinear))
        first.register_forward_pre_hook(lambda layer, args: seen.append((args[0] - layer.centre) * layer.gain))
        even(**inputs)
    assert seen[0].abs().max() < 20
    assert not any(isinstance(part, EvenLinear) for part in model.modules())


def test_the_example_service_batches_requests_and_limits_their_size(exported):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "serve.py"))
    explain, batches, may_start = workflows.load(exported), [], threading.Event()

    def slowly(texts):
        may_start.wait(10)
        batches.append(len(texts))
        return explain(texts)

    texts = reviews(12)["text"][:]
    with TestClient(example["make_app"](slowly)) as client, ThreadPoolExecutor(12) as pool:
        threading.Timer(1, may_start.set).start()
        answers = list(pool.map(lambda text: client.post("/explain", json={"texts": [text]}).json(), texts))
        assert [(each["text"], each["label"]) for [each] in answers] == [
            (each["text"], each["label"]) for each in explain(texts)
        ]
        assert sum(batches) == 12 > len(batches)
        refused = [{"texts": ["a"] * 65}, {"texts": ["a" * 20_001]}, {"texts": "a"}, {"texts": ["a" * 10**6]}]
        assert [client.post("/explain", json=body).status_code for body in refused] == [422, 422, 422, 413]
        assert client.post("/explain", content=b"\xff not JSON").status_code == 422
