"""Storing an encoder's matrices in 8 bits without losing its predictions.

onnxruntime rounds a whole batch of states to one scale. A few huge dimensions and tokens, as RoBERTa has, then leave
the rest almost no levels. So each linear layer is first rewritten, exactly, to take inputs of an even size.
"""

import copy
import csv
from importlib.resources import files
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
from transformers import PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from ..models.configuration_concept import ConceptHeadConfig
from ..models.modeling_concept import ConceptPreTrainedModel
from ..storage.folders import GRAPH_WEIGHTS_NAME

CALIBRATION_ROWS = 48
CALIBRATION_TOKENS = 40
LEAST_SPREAD = 0.02


class EvenLinear(nn.Module):
    """What `linear` computes, with the product's input brought to between -1 and 1 for every token."""

    centre: torch.Tensor  # (inputs,)
    gain: torch.Tensor  # (inputs,)

    @torch.no_grad()
    def __init__(self, linear: nn.Linear, centre: torch.Tensor, spread: torch.Tensor) -> None:
        super().__init__()
        # The feed-forward block's wide input gains little from the two extra passes, and would pay most for them.
        self._evens_dimensions = linear.in_features <= linear.out_features
        if not self._evens_dimensions:
            centre, spread = torch.zeros_like(centre), torch.ones_like(spread)
        self.register_buffer("centre", centre)
        self.register_buffer("gain", spread.clamp_min(LEAST_SPREAD).rsqrt())  # the weights take the other half
        self.weight, self.bias = nn.Parameter(linear.weight / self.gain), nn.Parameter(linear(centre))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        """(..., inputs) -> (..., outputs)"""
        if self._evens_dimensions:
            states = (states - self.centre) * self.gain
        size = torch.maximum(states.amax(-1, keepdim=True), -states.amin(-1, keepdim=True)) + 1e-6
        return F.linear(states * size.reciprocal(), self.weight) * size + self.bias


@torch.no_grad()
def with_even_layers(model: ConceptPreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> ConceptPreTrainedModel:
    """A copy that predicts the same. Which dimensions are large hardly depends on the text, so any texts will do."""
    model = copy.deepcopy(model)
    encoder, statistics = model.base_model, {}
    for name, part in list(encoder.named_modules()):
        if isinstance(part, Conv1D):  # GPT-2's linear layer, whose weight is transposed
            linear = nn.Linear(*part.weight.shape)
            linear.load_state_dict({"weight": part.weight.T, "bias": part.bias})
            encoder.set_submodule(name, linear)

    def record(linear: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        statistics[linear] = torch.std_mean(inputs[0].flatten(0, -2), dim=0)

    linears = {name: part for name, part in encoder.named_modules() if isinstance(part, nn.Linear)}
    hooks = [linear.register_forward_pre_hook(record) for linear in linears.values()]
    encoder(**_calibration_inputs(tokenizer, min(CALIBRATION_TOKENS, model.config.window_length)))
    for hook in hooks:
        hook.remove()
    for name, linear in linears.items():
        if linear in statistics:
            spread, centre = statistics[linear]
            encoder.set_submodule(name, EvenLinear(linear, centre, spread))
    return model


def _calibration_inputs(tokenizer: PreTrainedTokenizerBase, length: int) -> dict[str, torch.Tensor]:
    with (files("concept_models.data") / "sample_reviews.csv").open(encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    joined = [" ".join(texts[row::CALIBRATION_ROWS]) for row in range(CALIBRATION_ROWS)]  # so long that none is padded
    # A tokenizer remembers its last truncation, and would be saved with it.
    ids = copy.deepcopy(tokenizer)(joined, truncation=True, max_length=length, return_tensors="pt")["input_ids"]
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def quantize(path: Path, config: ConceptHeadConfig) -> None:
    """Rewrite a graph in place. The head is small and decides close calls, so it stays as it is."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    graph = onnx.load(path)
    del graph.graph.value_info[:]  # the quantizer infers shapes anew, and stumbles over the exporter's
    hidden_size = config.encoder.hidden_size
    head_sizes = {config.num_concepts, config.num_prototypes} - {hidden_size}  # with many labels, it is large too
    matrices = [tensor for tensor in graph.graph.initializer if len(tensor.dims) == 2]
    large = {each.name for each in matrices if min(each.dims) >= hidden_size and head_sizes.isdisjoint(each.dims)}
    nodes = [node.name for node in graph.graph.node if node.op_type == "MatMul" and node.input[1] in large]
    # Only signed weights reach the fast integer instructions. They give up a bit, or processors without VNNI overflow.
    signed = {"weight_type": QuantType.QInt8, "reduce_range": True}
    quantize_dynamic(graph, path, ["MatMul"], per_channel=True, nodes_to_quantize=nodes, **signed)
    path.with_name(GRAPH_WEIGHTS_NAME).unlink(missing_ok=True)  # the quantized graph holds its own
