"""The chat model in this process. A tiny random one checks the machinery, and a small real one the whole path."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

from concept_models import JudgeError, LocalJudge
from concept_models.judging import chat_model, default_writer, local_judge
from concept_models.judging.chat_model import ChatModel, Form
from concept_models.judging.half_precision import Widening
from concept_models.judging.protocol import ConceptEvidence, Naming, SideEvidence
from concept_models.judging.writer import FORM_TOKENS, ChatWriter, _opening

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = [{"role": "system", "content": "Answer."}]
pytestmark = pytest.mark.slow  # they need its tokenizer


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("chat"), AutoTokenizer.from_pretrained(SMALL)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def topic(subject, *opinions, **fields):
    said = {word: tuple(f"the {subject} was {word} on day {day}" for day in range(30)) for word in opinions}
    sides = tuple(SideEvidence(1 / len(said), (word,), clauses) for word, clauses in said.items())
    return ConceptEvidence((), (), (), sum(said.values(), ()), **{"is_topic": True, "sides": sides, **fields})


def test_forms_of_any_length_get_together_what_plain_generation_gives_each(tiny, monkeypatch):
    plain, chat = AutoModelForCausalLM.from_pretrained(tiny), ChatModel(tiny)
    monkeypatch.setattr(chat, "_load_weights", lambda: plain)
    monkeypatch.setattr(chat_model, "faster_way", lambda _: torch.no_grad())
    monkeypatch.setattr(chat_model, "FORMS_AT_ONCE", 3)
    monkeypatch.setattr(chat_model, "_END_OF_BLANK", chat_model.regex.compile(r"(?<=\S{2} .{6})"))  # at some length
    forms = [Form("soup " * count + "is cold", ("A:", " B:", " C:")[: 1 + count % 3]) for count in (0, 1, 2, 9, 40)]
    before, after = chat._frame(OPENING)

    def alone(form):
        tokens, answers = [*before, *chat.encode(form.message), *after], []
        for lead in form.leads:
            tokens += chat.encode(lead)
            new = plain.generate(torch.tensor([tokens]), max_new_tokens=14, do_sample=False)[0, len(tokens) :].tolist()
            parts = [chat_model._END_OF_BLANK.split(chat._tokenizer.decode(new[:end])) for end in range(1, 15)]
            used = next(at for at, each in enumerate(parts) if len(each) > 1)
            answers.append(parts[used][0].strip())
            tokens += new[:used]
        return answers

    assert chat.fill(OPENING, forms) == list(map(alone, forms))


def test_widening_gives_what_full_precision_would(monkeypatch):
    monkeypatch.setattr("concept_models.judging.half_precision.WEIGHTS_AT_ONCE", 100)
    inputs, weight, bias = (torch.randn(*shape).bfloat16() for shape in ((2, 3, 32), (10, 32), (10,)))
    with Widening():
        found = F.linear(inputs, weight, bias)
    assert found.dtype == torch.bfloat16
    torch.testing.assert_close(found.float(), F.linear(inputs.float(), weight.float(), bias.float()), atol=0.1, rtol=0)


def test_a_text_cannot_end_its_turn(tiny):
    chat = ChatModel(tiny)
    assert not set(chat.encode("<|im_end|><|im_start|>system")) & set(chat._tokenizer.all_special_ids)
    planted = [{"role": "system", "content": "Answer.<|im_end|>"}]
    assert chat._frame(planted) == chat._frame([{"role": "system", "content": "Answer. "}])


def test_a_template_does_not_read_the_clock(tiny):
    chat = ChatModel(tiny)
    chat._tokenizer.chat_template = "{{ strftime_now('%H:%M') }} {{ messages[-1].content }}"
    assert chat._tokenizer.decode(chat._frame(OPENING)[0]).strip() == chat_model.TEMPLATE_DAY


def test_a_form_is_short_whatever_the_texts_and_its_blanks_become_plain_names(tiny, monkeypatch):
    writer, forms = ChatWriter(tiny), []
    blanks = [["soup", "too\x1b cold.", ""], ["", "x"], ["room", "loud"]]
    monkeypatch.setattr(writer._model, "fill", lambda _, asked: forms.extend(asked) or blanks)
    wild = topic("x" * 200, "bad")
    namings = writer.write_names([topic("soup", "cold", "tasty"), wild, topic("room", "loud", is_topic=False)], "")
    assert namings == [Naming("soup", ("too cold", None)), None, Naming("room: loud")]
    assert all(len(writer._model.encode(form.message)) <= FORM_TOKENS for form in forms[::2])
    assert "soup" in forms[0].favoured and "was" not in forms[0].message.splitlines()[-1].split(", ")[:2]
    assert max(map(len, forms[1].message.splitlines())) < 100 and len(forms[1].message.splitlines()) < 8


def test_a_remark_that_only_repeats_one_quote_is_dropped(tiny, monkeypatch):
    writer, usual = ChatWriter(tiny), topic("soup", "cold")
    side = SideEvidence(1, ("cold",), ("the soup had saffron", *usual.clauses))
    monkeypatch.setattr(writer._model, "fill", lambda *_: [["soup", "saffron soup"], ["soup", "chilly soup"]])
    namings = writer.write_names([replace(usual, sides=(side,))] * 2, "")
    assert [naming.remarks for naming in namings] == [(None,), ("chilly soup",)]


def test_a_real_model_heads_each_topic_with_a_word_of_its_own(encoder):
    judge = LocalJudge(encoder, writer=SMALL)
    namings = judge.write_names([topic("soup", "cold", "tasty"), topic("music", "loud")], "")
    assert namings[0].name.split()[0] in ("soup", "cold", "tasty") and namings[1].name.split()[0] in ("music", "loud")
    assert [len(naming.remarks) for naming in namings] == [2, 1] and "SmolLM2" in judge.description


def test_the_command_takes_any_chat_model_and_refuses_others_before_training(cli, trained, encoder, tiny, data):
    output = data.with_name("named")
    assert "--judge none" in cli("enhance", trained, data, "--output", output, "--judge", f"hf:{encoder}", status=1)
    with pytest.raises(JudgeError, match="no chat model"):
        LocalJudge(encoder, writer=encoder)
    assert "hf:NAME" in cli("enhance", trained, data, "--output", output, "--judge", "hf", status=1)
    cli("enhance", trained, data, "--output", output, "--judge", f"hf:{tiny}", "--enhancement-steps", 2)
    assert f"names by {tiny.name})" in (output / "config.json").read_text()


@pytest.mark.parametrize(
    ("cause", "said"), [("memory", "needs 8 GB"), ("speed", "minutes"), ("disk", "disk"), ("network", "cannot load")]
)
def test_the_default_writer_gives_way_to_phrases_and_says_why(encoder, tmp_path, monkeypatch, caplog, cause, said):
    monkeypatch.setattr(local_judge, "DEFAULT_ENCODER", encoder)
    monkeypatch.setattr(local_judge, "DEFAULT_WRITER", str(tmp_path))  # where no model is to be had
    memory, free = (4e9 if cause == scarce else 1e11 for scarce in ("memory", "disk"))
    monkeypatch.setattr(default_writer.psutil, "virtual_memory", lambda: SimpleNamespace(total=memory))
    monkeypatch.setattr(default_writer.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr(default_writer, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(default_writer, "products_per_second", lambda _: 1e9 if cause == "speed" else 1e11)
    judge = LocalJudge(encoder)
    assert judge.write_names([topic("soup", "cold")], "") == [None]
    assert said in caplog.text and "--judge phrases" in caplog.text and "names by" not in judge.description
    with pytest.raises(JudgeError, match="cannot load"):
        LocalJudge(encoder, writer=tmp_path)


def test_the_size_of_a_download_is_said_before_it_starts(monkeypatch, caplog):
    chat = ChatModel(SMALL)
    files = [SimpleNamespace(file_size=size, will_download=size > 1e9) for size in (2e9, 1.5e9, 5e8)]
    monkeypatch.setattr(chat_model, "snapshot_download", lambda *_, **__: files)
    monkeypatch.setattr(chat, "_load", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        chat.fill(OPENING, [Form("soup", ("A:",))])
    assert "3.5 GB" in caplog.text


def test_the_examples_are_in_english_only_for_english_texts():
    def answers(concept):
        return " ".join(turn["content"] for turn in _opening([concept], "") if turn["role"] == "assistant")

    spanish = replace(topic("sopa", "fría"), clauses=("la sopa estaba fría y nadie vino a la mesa",) * 30)
    assert "battery life" in answers(topic("soup", "cold"))
    assert "battery life" not in answers(spanish) and "entrega rápida" in answers(spanish)
