"""Stand-ins for a machine with an accelerator, which these tests do not have."""

import pytest
import torch
from tiny import reviews

from concept_models import compare
from concept_models.explaining.explanation import Explainer
from concept_models_cli.commands import COMMANDS
from concept_models_cli.fields import rough_parser
from concept_models_cli.parsing import build_parser


class OnApple(torch.Tensor):
    """Has no double precision until it is moved to the CPU."""

    def double(self):
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def test_weights_leave_the_device_before_they_are_doubled(model, tokenizer, monkeypatch):
    texts, weights = reviews(20)["text"][:], [part.detach() for part in model.contribution_weights()]
    expected = compare(model, tokenizer, texts[:10], texts[10:])
    monkeypatch.setattr(model, "contribution_weights", lambda: [part.as_subclass(OnApple) for part in weights])
    Explainer(model)
    assert compare(model, tokenizer, texts[:10], texts[10:]) == expected


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_the_flag(name):
    assert "--use-cpu" in build_parser(name, rough_parser).format_help()


def test_the_flag_keeps_the_model_and_the_judge_off_the_accelerator(cli, trained, encoder, data, monkeypatch):
    asked = []
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **options: asked.extend(options))
    cli("evaluate", trained, data, "--judge", f"local:{encoder}", "--use-cpu")
    assert "check_available" not in asked
    cli("explain", trained, "loud room")
    assert "check_available" in asked
