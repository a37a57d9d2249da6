"""Running an exported model through onnxruntime."""

import json
from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import nn

from ..errors import InputError
from ..models.configuration_concept import ConceptHeadConfig
from ..models.encoding import Inputs
from ..models.modeling_concept import ConceptPreTrainedModel

METADATA_KEY = "concept_models"
FORMAT_VERSION = 2
TOKENS_PER_THREAD = 256  # in one run: few enough for the states to stay in the processor's cache
SHORT_TOKENS = 32


def require_onnx(*packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise InputError('ONNX needs an extra. In a clone of concept-models: pip install ".[onnx]"')


class OnnxConceptModel(ConceptPreTrainedModel):
    """A concept model whose encoder and head are an ONNX graph. It predicts, and does not train or save."""

    config: ConceptHeadConfig

    def __init__(self, config: ConceptHeadConfig, path: str) -> None:
        require_onnx("onnxruntime")
        import onnxruntime

        config.complete()
        super().__init__(config)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            saved = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{path} is damaged, or was not written by concept-models export: {error}") from error
        if saved.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade concept-models.")
        self.classifier = nn.Linear(len(saved["weight"][0]), len(saved["weight"]))
        self.classifier.load_state_dict({name: torch.tensor(values) for name, values in saved.items()})
        self.path = path

    def in_windows(self, inputs: Inputs, read: Callable[[Inputs], torch.Tensor]) -> torch.Tensor:
        """The graph finds windows too. Finding them first saves padding and memory, but a short text has neither."""
        is_short = inputs["input_ids"].numel() <= SHORT_TOKENS
        return read(inputs) if is_short else super().in_windows(inputs, read)

    def attend_window(self, inputs: Inputs) -> torch.Tensor:
        """The graph could take a whole text, but would hold all of its windows in memory at once."""
        given = {"token_type_ids": torch.zeros_like(inputs["input_ids"])} | inputs
        names, rows = [each.name for each in self._session.get_inputs()], inputs["input_ids"]
        step = max(1, TOKENS_PER_THREAD * torch.get_num_threads() // rows.shape[1])
        feeds = ({name: given[name][at : at + step].numpy() for name in names} for at in range(0, len(rows), step))
        attention = torch.cat(
            [torch.from_numpy(self._session.run(["concept_attention"], feed)[0]) for feed in feeds]
        ).mT
        # The graph scaled for the window's length; `classify` will scale for the text's.
        return attention / self.token_weights(inputs).clamp_min(1e-6)[..., None]
