import json

import pytest
import torch
from tiny import ARCHITECTURES, assert_same_weights, save_encoder
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from concept_models import ModelForConceptClassification, RobertaForConceptClassification
from concept_models.models.configuration_concept import FORMAT_VERSION

TEXTS = ["tasty food.", "the service was slow, and the room was loud.", "rude service, " * 40]


@pytest.fixture(params=ARCHITECTURES)
def untrained(request, tmp_path):
    folder = save_encoder(tmp_path / "encoder", request.param)
    load = (
        RobertaForConceptClassification.from_pretrained
        if request.param == "roberta"
        else ModelForConceptClassification.from_backbone
    )
    model = load(folder, num_labels=3, num_concepts=5)
    plain = AutoModel.from_pretrained(folder).state_dict()
    assert all(torch.equal(weight, plain[name]) for name, weight in model.base_model.state_dict().items())
    return model


def test_output_is_a_linear_function_of_attention_on_real_words(untrained, tokenizer):
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    output = untrained(**inputs, labels=torch.tensor([0, 1, 2]))
    assert output.concept_attention.shape == (3, 5, inputs.input_ids.shape[1])
    special = torch.isin(inputs.input_ids, torch.tensor(tokenizer.all_special_ids))
    assert not output.concept_attention.sum(1)[special].any()
    assert (output.concept_attention.sum(1)[~special] > 0).all()
    torch.testing.assert_close(output.concept_activations, output.concept_attention.sum(-1))
    torch.testing.assert_close(output.logits, untrained.classifier(output.concept_activations))
    assert output.loss.isfinite() and all(parameter.isfinite().all() for parameter in untrained.parameters())


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("count", [2, 3])
def test_padding_and_neighbours_change_nothing(untrained, tokenizer, side, count):
    inputs = tokenizer(TEXTS[:count], padding=True, padding_side=side, return_tensors="pt")
    together = untrained(**inputs).concept_attention
    for row, text in enumerate(TEXTS[:count]):
        alone = untrained(**tokenizer(text, return_tensors="pt")).concept_attention[0]
        torch.testing.assert_close(together[row][:, inputs.attention_mask[row].bool()], alone, atol=1e-5, rtol=0)


def test_saved_model_is_whole(untrained, tokenizer, tmp_path):
    untrained.save_pretrained(tmp_path / "saved")
    for auto in (AutoModel, AutoModelForSequenceClassification):
        loaded = auto.from_pretrained(tmp_path / "saved")
        assert type(loaded) is type(untrained)
        assert_same_weights(loaded, untrained)
    inputs = AutoTokenizer.from_pretrained(tmp_path / "saved")(TEXTS, padding=True, return_tensors="pt")
    assert [ids[mask > 0].tolist() for ids, mask in zip(inputs.input_ids, inputs.attention_mask, strict=True)] == (
        tokenizer(TEXTS).input_ids
    )
    assert torch.equal(loaded(**inputs).logits, untrained(**inputs).logits)


def test_half_precision_checkpoint_loads_in_full_precision(tmp_path):
    folder = save_encoder(tmp_path, "roberta")
    AutoModel.from_pretrained(folder).half().save_pretrained(folder)
    for load in (RobertaForConceptClassification.from_pretrained, ModelForConceptClassification.from_backbone):
        assert {parameter.dtype for parameter in load(folder).parameters()} == {torch.float32}


def test_plain_checkpoint_is_not_loaded_silently_as_nothing(encoder):
    with pytest.raises(ValueError, match="from_backbone"):
        ModelForConceptClassification.from_pretrained(encoder)


def test_pickled_weights_are_refused(tmp_path):
    folder = save_encoder(tmp_path)
    torch.save(AutoModel.from_pretrained(folder).state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(OSError, match="safetensors"):
        ModelForConceptClassification.from_backbone(folder)


def test_later_format_is_refused(model, tmp_path):
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["concept_format_version"] == FORMAT_VERSION
    (tmp_path / "config.json").write_text(json.dumps(config | {"concept_format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ValueError, match="Upgrade"):
        AutoModel.from_pretrained(tmp_path)


def test_failed_save_leaves_the_earlier_model(model, tmp_path, monkeypatch):
    model.save_pretrained(tmp_path)
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    model.classifier.weight.data += 1
    monkeypatch.setattr("concept_models.models.saving.render_model_card", lambda model: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.save_pretrained(tmp_path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_card_has_metrics_and_concepts_and_no_markup(model, tmp_path):
    model.config.concept_names[model.config.live_concepts[0]] = "<b>x</b> | [y](http://z)\n# w"
    model.save_pretrained(tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert r"| \<b\>x\</b\> \| \[y\](http\://z) \# w |" in card
    assert r"validation\_accuracy" in card


def test_a_very_short_text_is_scaled_up_and_a_usual_one_is_not(model, tokenizer):
    inputs = tokenizer(["stale", "the food was stale, the room was loud."], padding=True, return_tensors="pt")
    short = model.config.short_length
    scaled = model(**inputs).concept_activations.sum(1)
    model.config.short_length = 1
    assert short > 1 and (scaled / model(**inputs).concept_activations.sum(1)).tolist() == pytest.approx(
        [short**0.5, 1]
    )


def test_length_alone_does_not_make_a_prediction_certain(trained):
    classify = pipeline("text-classification", model=trained)
    longer, longest = (classify("tasty food, slow service. " * times)[0] for times in (30, 600))
    assert longest["score"] == pytest.approx(longer["score"], abs=0.05)


def test_tokenizer_that_names_no_class_is_saved_whole(tmp_path):
    # As roberta-base on the Hub: its tokenizer's class and special tokens follow from the model's type alone.
    folder = save_encoder(tmp_path / "plain", "roberta", AutoTokenizer.from_pretrained("FacebookAI/roberta-base"))
    (tmp_path / "plain" / "tokenizer_config.json").write_text("{}")
    RobertaForConceptClassification.from_pretrained(folder).save_pretrained(tmp_path / "saved")
    assert AutoTokenizer.from_pretrained(tmp_path / "saved").pad_token == "<pad>"
