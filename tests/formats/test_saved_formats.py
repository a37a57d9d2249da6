"""What earlier releases saved still opens, with the same results. Add a folder for a new format; never change one."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from tiny import CLAUSES, CODEBOOK, leading, reviews
from transformers import AutoModel, AutoTokenizer, pipeline

from concept_models import ConceptTrainer, ConceptTrainingArguments, edit_concepts, workflows
from concept_models.data.codebook import read_codebook, read_examples
from concept_models.models.configuration_concept import FORMAT_VERSION as MODEL_VERSION
from concept_models.scaffolding.learned import FORMAT_VERSION as EXPLAINER_VERSION

HERE = Path(__file__).parent
KINDS = {"model": (MODEL_VERSION, "config.json"), "explainer": (EXPLAINER_VERSION, "explainer.json")}


def assert_holds(actual, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(actual[name], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_holds(*pair)
    else:
        assert actual == (pytest.approx(expected, abs=1e-4) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("name", [f"{kind}-{n + 1}" for kind, (latest, _) in KINDS.items() for n in range(latest)])
def test_every_version_explains_as_it_did(cli, name):
    expected = json.loads((HERE / name / "expected.json").read_text())
    assert_holds(json.loads(cli("explain", HERE / name, expected["text"], "--json")), expected)


@pytest.mark.parametrize(
    "name", [f"model-{n}-{kind}" for n in range(2, MODEL_VERSION + 1) for kind in ("edited", "pairs")]
)
def test_long_clauses_pairs_ignored_text_and_chained_edits_explain_as_they_did(name):
    expected = json.loads((HERE / name / "expected.json").read_text())
    inputs = [{field: each[field] for field in ("text", "text_pair") if field in each} for each in expected]
    assert_holds(pipeline("concept-classification", model=str(HERE / name))(inputs), expected)


@pytest.mark.parametrize("name", ["model-3-roberta", "model-3-paper", "model-3-ignoring", "onnx-2"])
def test_roberta_the_papers_recipe_learned_cut_offs_and_an_export_explain_as_they_did(name):
    expected = json.loads((HERE / name / "expected.json").read_text())
    assert_holds(workflows.load(HERE / name)([each["text"] for each in expected]), expected)


def test_the_codebook_and_the_readings_beside_a_model_can_be_given_back():
    codebook = read_codebook(HERE / "model-4" / "codebook.yaml")
    assert [(entry.name, entry.definition) for entry in codebook] == [
        (each["name"], each["definition"]) for each in CODEBOOK
    ]
    assert {(each.text, each.topic) for each in read_examples(HERE / "model-4" / "readings.csv")} == {
        (text, each["name"]) for each in CODEBOOK for text in each["examples"]
    }


@pytest.mark.parametrize("name", ["model-3-topics", "model-4-topics", "model-4-subjects"])
def test_a_model_without_sides_finds_what_it_did(name):
    expected = json.loads((HERE / name / "expected.json").read_text())
    find = pipeline("concept-classification", model=str(HERE / name))
    assert_holds(find([each["text"] for each in expected]), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_version_is_refused(cli, tmp_path, kind):
    latest, file = KINDS[kind]
    folder = shutil.copytree(HERE / f"{kind}-{latest}", tmp_path / kind)
    text = (folder / file).read_text()
    (folder / file).write_text(text.replace(f'format_version": {latest}', f'format_version": {latest + 1}'))
    assert "Upgrade concept-models" in cli("explain", folder, "loud room", status=1)


@pytest.mark.parametrize("version", range(1, MODEL_VERSION + 1))
def test_every_version_can_be_edited_enhanced_and_trained_further(version, judge, tmp_path):
    folder = HERE / f"model-{version}"
    saved = AutoModel.from_pretrained(folder)
    assert saved.config.context == ("text" if version == 1 else "clause")
    model = edit_concepts(saved, rename={0: "mine"})
    args = ConceptTrainingArguments(str(tmp_path), enhancement_steps=3, num_train_epochs=20, disable_tqdm=True)
    data = {"train_dataset": reviews(320), "eval_dataset": reviews(80, 1)}
    trainer = ConceptTrainer(model, args, processing_class=AutoTokenizer.from_pretrained(folder), **data)
    names, topics = model.config.topic_names, leading(model, CLAUSES)
    trainer.train()
    assert model.config.topic_names[: len(names)] == names
    if model.has_topics:  # the slots of format 1 have nothing to hold them
        assert sum(old == new for old, new in zip(topics, leading(model, CLAUSES), strict=True)) >= 0.9 * len(CLAUSES)
    assert trainer.enhance(judge())
    trainer.save_model()
    again = AutoModel.from_pretrained(tmp_path)
    assert again.config.concept_names[0] == "mine" and again.config.context == saved.config.context
    assert not torch.equal(again.classifier.weight, saved.classifier.weight)
    assert again.config.concept_topics[: saved.config.num_concepts] == saved.config.concept_topics
    assert again.config.training_summary["metrics"]["validation_accuracy"] > 0.85
