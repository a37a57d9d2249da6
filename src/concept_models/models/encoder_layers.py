"""Finding the embeddings and the layers of a transformer, whatever its family calls them."""

from typing import Any

from torch import nn


def find_stack(backbone: Any) -> str | None:
    """The name of the submodule that lists the layers."""
    lists = {name: part for name, part in backbone.named_modules() if isinstance(part, nn.ModuleList)}
    return next((name for name, part in lists.items() if len(part) == backbone.config.num_hidden_layers), None)


def embedding_modules(backbone: Any) -> nn.ModuleList:
    """What runs before the first layer. The last of them gives that layer its input."""
    if hasattr(backbone, "embeddings"):  # encoders
        return nn.ModuleList([backbone.embeddings])
    # GPT-2 adds its positions in the model's own code, and then applies dropout. Llama has only the words.
    added = [getattr(backbone, name) for name in ("wpe", "drop") if hasattr(backbone, name)]
    return nn.ModuleList([backbone.get_input_embeddings(), *added])
