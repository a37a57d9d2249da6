"""A stand-in for Apple's GPU. Tensors stay in ordinary memory, but those that were sent to it are held to its rules.

It has no float64, its tensors cannot meet those of the CPU, and NumPy cannot read them.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE, CPU = torch.device("mps"), torch.device("cpu")
T = torch.Tensor
MAY_MIX = (T.copy_, T.data.__set__, T.grad.__set__, torch._has_compatible_shallow_copy_type, T.__repr__)
# These need a value from the device, or give a result whose size depends on one.
WAITING = (T.cpu, T.item, T.tolist, T.__bool__, T.__int__, T.__float__, T.nonzero, T.unique, torch.bincount)
INDEXING = (T.__getitem__, T.__setitem__)


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "is_there", False)


def _put_there(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_there = True


def _tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, T) and type(leaf) in (T, torch.nn.Parameter)]


def _names_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.split(":")[0] in ("mps", "cpu"))


class StandInDevice(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = 0  # that worked on it
        self.waits = []  # the names of the calls that would have made a GPU finish its work first

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = _tensors((args, kwargs))
        there = [tensor for tensor in given if is_there(tensor)]
        has_mask = function in INDEXING and any(tensor.dtype == torch.bool for tensor in _tensors(args[1]))
        if there and (function in WAITING or has_mask):
            self.waits.append(function.__name__)
        asked = kwargs.get("device")
        if function is T.to and len(args) > 1:
            asked = args[1] if _names_device(args[1]) else asked
            asked = (DEVICE if is_there(args[1]) else CPU) if isinstance(args[1], T) else asked
        asked = CPU if function is T.cpu else asked
        if asked is not None and torch.device(asked).type in ("mps", "cpu"):
            return self._move(function, args, kwargs, torch.device(asked).type == "mps")
        if function is T.__deepcopy__:
            copy = function(*args, **kwargs)
            if is_there(args[0]):
                _put_there(copy)
            return copy
        if not there:
            return function(*args, **kwargs)
        if function == T.device.__get__:
            return DEVICE
        if function in (T.numpy, T.__array__):
            raise TypeError("can't convert mps:0 device type tensor to numpy")
        self._check_placement(function, args, [tensor for tensor in given if tensor.dim() and not is_there(tensor)])
        self.calls += 1
        result = function(*args, **kwargs)
        for tensor in [] if function in MAY_MIX else _tensors(result):
            _put_there(tensor)
        return result

    def _check_placement(self, function, args, elsewhere):
        if function in INDEXING and is_there(args[0]):  # an index may be on the CPU
            return
        if elsewhere and function not in MAY_MIX:
            raise RuntimeError(f"Expected all tensors to be on the same device in {function.__name__}")

    def _move(self, function, args, kwargs, goes_there):
        args, kwargs = tree_map(lambda value: CPU if _names_device(value) else value, (args, kwargs))
        result = function(*args, **kwargs)
        if not isinstance(result, T):
            return result
        is_same_memory = any(result is tensor for tensor in _tensors(args)) or function is torch.as_tensor
        if is_same_memory and is_there(result) != goes_there:
            result = result.clone()
        if goes_there:
            _put_there(result)
        return result
