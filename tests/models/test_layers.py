"""The quick ways through the encoder give what its own forward pass does."""

import pytest
import torch
from tiny import ARCHITECTURES, save_encoder
from transformers import AutoModel

from concept_models.models.encoder_layers import can_pack, run_layers


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_packing_skipping_and_unwanted_words_change_no_state_and_no_gradient(architecture, tokenizer, tmp_path):
    encoder = AutoModel.from_pretrained(save_encoder(tmp_path, architecture))
    assert can_pack(encoder) == (architecture in ("bert", "roberta", "xlm-roberta"))
    texts = ["the room was loud and dark", "tasty", "slow service"]
    window = dict(tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False))
    real, modules = window["attention_mask"].bool(), dict(encoder.named_modules())
    wanted = torch.arange(int(real.sum())) % 3 == 2
    probe = torch.randn(int(wanted.sum()), 32)
    weights = [weight for name, weight in encoder.named_parameters() if ".2." in f".{name}"]

    def results(top):
        return top[wanted], torch.autograd.grad((top[wanted] * probe).sum(), weights)

    own = encoder(**window, output_hidden_states=True)
    expected, lower = results(own.last_hidden_state[real]), own.hidden_states[2][real].detach()
    for known, known_depth in ((None, 0), (own.hidden_states[1][real].detach(), 1), (lower, 2)):
        top, found = run_layers(encoder, window, 2, known, known_depth, wanted)
        torch.testing.assert_close((results(top), found), (expected, lower), atol=1e-4, rtol=1e-4)
    assert dict(encoder.named_modules()) == modules
