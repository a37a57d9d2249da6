"""GPT-2 and Llama as backbones. The tests over `ARCHITECTURES` run on them too."""

import json

import pytest
from tiny import DECODERS, make_trainer, reviews, save_encoder
from transformers import AutoModel, AutoTokenizer, pipeline

from concept_models import InputError
from concept_models.models.framing import framed

TEXTS = ["tasty food.", "the service was slow, and the room was loud.", "", "rude service, " * 40]


@pytest.fixture(scope="module", params=DECODERS)
def decoder(request, tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("decoder"), request.param)


@pytest.fixture(scope="module")
def trainer(decoder, tmp_path_factory):
    trainer = make_trainer(decoder, tmp_path_factory.mktemp("trained"), num_train_epochs=20, save_strategy="no")
    trainer.train()
    trainer.save_model()
    return trainer


def test_it_learns_the_task_from_the_cache_of_its_frozen_layers(trainer):
    assert trainer._frozen.cache_files and trainer.evaluate()["eval_accuracy"] > 0.8


def test_the_plain_tokenizer_explains_as_the_saved_one_does(trainer, decoder):
    folder, plain = trainer.args.output_dir, AutoTokenizer.from_pretrained(decoder)
    expected = pipeline("concept-classification", model=folder)(TEXTS)
    assert (
        pipeline("concept-classification", model=AutoModel.from_pretrained(folder), tokenizer=plain)(TEXTS) == expected
    )
    assert plain.pad_token is None  # it is the user's, and stays as it was
    stock = pipeline("text-classification", model=folder, batch_size=4)(TEXTS)
    assert [each["score"] for each in stock] == pytest.approx([each["score"] for each in expected], abs=1e-5)


def test_token_ids_without_the_start_token_are_refused(decoder, tmp_path):
    plain = AutoTokenizer.from_pretrained(decoder)
    rows = reviews(48).map(lambda row: plain(row["text"]), remove_columns="text")
    with pytest.raises(InputError, match="find_tokenizer"):
        make_trainer(decoder, tmp_path, rows)


@pytest.mark.parametrize(
    "decoder", ["gpt2"], indirect=True
)  # tracing is slow, and only its layers are of another class
def test_export(cli, trainer, tmp_path):
    cli("export", trainer.args.output_dir, "--output", tmp_path, "--int8")
    own, exported = (
        [json.loads(line)["scores"] for line in cli("explain", folder, *TEXTS, "--json").splitlines()]
        for folder in (trainer.args.output_dir, tmp_path)
    )
    assert exported == [pytest.approx(scores, abs=0.1) for scores in own]
    assert b"MatMulInteger" in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_tokenizers_keep_their_frame_when_saved(name, tmp_path):
    plain = AutoTokenizer.from_pretrained(name)
    framed(plain).save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert saved("Slow service").input_ids == [plain.bos_token_id, *plain("Slow service").input_ids, plain.eos_token_id]
    assert saved(["a", "a b c"], padding=True).attention_mask[0] == [1, 1, 1, 0, 0]
