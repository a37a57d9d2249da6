"""Moving small tensors between the CPU and an accelerator, with as little waiting as can be."""

import torch

Inputs = dict[str, torch.Tensor]  # input_ids, attention_mask and perhaps token_type_ids: each (batch, tokens)


def send(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Only CUDA promises that a copy which does not wait is safe."""
    return values.to(device, non_blocking=device.type == "cuda")


def on_cpu(inputs: Inputs) -> Inputs:
    """Clauses are found on the CPU, since every size that depends on the text would make a GPU wait."""
    ids = {name: values for name, values in inputs.items() if name != "inputs_embeds"}
    if inputs["input_ids"].device.type == "cpu":
        return inputs
    together = torch.stack([values.long() for values in ids.values()]).cpu()
    return inputs | dict(zip(ids, together, strict=True))
