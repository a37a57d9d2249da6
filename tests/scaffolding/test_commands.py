"""`scaffold` and `simulate`, and a learned explainer in the other commands."""

import json
import subprocess
import sys

import datasets
import numpy as np
import pytest
import torch
from hub_server import hub_server
from PIL import Image
from tiny import reviews
from transformers import AutoModelForImageClassification, ViTConfig, ViTImageProcessorPil

from concept_models import LearnedExplainer

QUICK = ["--num-students", 2, "--num-train-epochs", 3, "--train-examples", 64]
MARKUP = "<script>loud</script> [red]room\x1b[2J"
SHARE = """
import sys
from concept_models import LearnedExplainer
LearnedExplainer.from_pretrained(sys.argv[1]).push_to_hub("team/explainer")
print(LearnedExplainer.from_pretrained("team/explainer")("rude service")["spans"][0]["weight"])
"""


@pytest.fixture
def texts(tmp_path):
    reviews(400).select_columns("text").to_csv(tmp_path / "texts.csv")
    return tmp_path / "texts.csv"


def test_from_texts_to_a_shared_explainer(cli, classifier, texts, tmp_path):
    out = tmp_path / "explainer"
    assert cli("scaffold", classifier, texts, "--output", out, *QUICK).split()[:3] == ["layer", "head", "weight"]
    assert "--overwrite" in cli("scaffold", classifier, texts, "--output", out, status=1)
    result = json.loads(cli("simulate", classifier, texts, "--explainer", out, "--json", "--num-students", 3))
    assert result["simulability"] == sorted(result["students"])[1] > 0.6

    long = "tasty food, " * 60 + MARKUP
    line = json.loads(cli("explain", out, long, "--json"))
    assert line["spans"][-1]["end"] == len(long) and sum(span["weight"] for span in line["spans"]) == pytest.approx(1)
    assert "[red]room [2J" in cli("explain", out, MARKUP)
    explainer = LearnedExplainer.from_pretrained(out)
    assert explainer("")["spans"] == [] and "<script" not in explainer(MARKUP)._repr_html_()
    cli("report", out, texts, "--output", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count('class="cm-text"') == 100

    with hub_server(tmp_path / "home") as hub:
        shared = subprocess.run([sys.executable, "-c", SHARE, out], env=hub.environment, capture_output=True, text=True)
    assert shared.returncode == 0, shared.stderr
    assert float(shared.stdout) == pytest.approx(explainer("rude service")["spans"][0]["weight"], abs=1e-5)


def test_a_concept_teacher_also_gets_weights_for_its_concepts(cli, trained, model, texts, tmp_path):
    printed = cli("scaffold", trained, texts, "--output", tmp_path / "out", "--normalizer", "entmax", *QUICK)
    concepts = LearnedExplainer.from_pretrained(tmp_path / "out").concepts
    assert concepts[0]["weight"] > concepts[-1]["weight"] and model.config.concept_names[concepts[0]["id"]] in printed
    assert "simulability" in cli("simulate", trained, texts, "--explainer", "concepts", *QUICK)


def test_images(cli, tmp_path):
    torch.manual_seed(0)
    config = ViTConfig(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16, image_size=12, patch_size=4
    )
    AutoModelForImageClassification.from_config(config).save_pretrained(vit := tmp_path / "vit")
    ViTImageProcessorPil(size={"height": 12, "width": 12}).save_pretrained(vit)
    colours = np.random.default_rng(0).integers(256, size=(200, 3)).tolist()
    images = [Image.new("RGB", (20, 16), tuple(colour)) for colour in colours]
    datasets.Dataset.from_dict({"img": images}).to_parquet(data := tmp_path / "images.parquet")
    images[0].save(picture := tmp_path / "one.png")

    cli("scaffold", vit, data, "--output", out := tmp_path / "out", *QUICK)
    for explainer, student in ((out, []), ("gradient-input", []), ("attention", ["--student", vit])):
        result = cli(
            "simulate", vit, data, "--explainer", explainer, "--json", *QUICK, "--num-train-epochs", 8, *student
        )
        assert json.loads(result)["simulability"] > 0.7
    patches = np.array(json.loads(cli("explain", out, picture, "--json"))["patches"])
    assert patches.shape == (3, 3) and patches.sum() == pytest.approx(1)
    assert "@@" in cli("explain", out, picture)
    assert LearnedExplainer.from_pretrained(out)(images[0]).pixels[0, 0].tolist() == colours[0]
    cli("report", out, data, "--output", tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<rect") == 100 * 9
    assert "Cannot read an image" in cli("explain", out, data, status=1)


def test_mistakes_are_one_message(cli, classifier, encoder, texts):
    assert "not a trained classifier" in cli("simulate", encoder, texts, "--explainer", "none", status=1)
    assert "attention-last" in cli("simulate", classifier, texts, "--explainer", "atention", status=1)
    assert "output of scaffold" in cli("simulate", classifier, texts, "--explainer", classifier, status=1)
    assert "8 to 64 tokens" in cli("simulate", classifier, texts, "--explainer", "none", "--max-length", 99, status=1)
    assert "no such folder" in cli("simulate", classifier, texts, "--explainer", "none", "--student", "./no", status=1)
