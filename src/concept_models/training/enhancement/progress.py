"""How far a call of `enhance` has come, and the file from which an interrupted one goes on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save_file

from ...models.modeling_concept import ConceptPreTrainedModel
from ...storage.writing import whole_file
from .comprehension import trained_parameters

STATE_NAME = "_enhancement.safetensors"
STATE_FORMAT_VERSION = 2


@dataclass(frozen=True)
class Round:
    """What one round of enhancement did."""

    score: float  # on the validation data, after the round's training: accuracy, micro F1 or Pearson's r
    kept: bool  # false if it cost too much, and was undone
    frozen: list[int]  # the concepts whose meaning had held, and which it left as they were


@dataclass
class Progress:
    first_score: float
    # By concept: its name, or `None` if it is meaningless. A concept that the judge gave no answer for is absent.
    names: dict[int, str | None]
    rounds: list[Round] = field(default_factory=list)


class ProgressFile:
    """It is read only by a call with the same `identity` and `inputs`, which are fingerprints."""

    def __init__(self, model: ConceptPreTrainedModel, folder: str, identity: str, inputs: str) -> None:
        self._model, self.path = model, Path(folder, STATE_NAME)
        self._metadata = {"format_version": str(STATE_FORMAT_VERSION), "identity": identity, "inputs": inputs}

    def write(self, progress: Progress) -> None:
        tensors = {name: tensor.detach().cpu() for name, tensor in trained_parameters(self._model).items()}
        with whole_file(self.path) as draft:
            save_file(tensors, draft, self._metadata | {"progress": json.dumps(asdict(progress))})

    def resume(self) -> Progress | None:
        """Bring the model to where the file left it."""
        if not self.path.is_file():
            return None
        with safe_open(self.path, "pt") as file:
            metadata = file.metadata()
            saved = json.loads(metadata.pop("progress"))
            if metadata != self._metadata:
                return None
            weights = {name: file.get_tensor(name) for name in trained_parameters(self._model)}
            self._model.load_state_dict(weights, strict=False)
        names = {int(concept): name for concept, name in saved["names"].items()}
        rounds = [Round(**fields) for fields in saved["rounds"]]
        return Progress(saved["first_score"], names, rounds)
