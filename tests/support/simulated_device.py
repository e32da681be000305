"""A strict accelerator, simulated on the CPU. Import it only in a process of its own.

Like a GPU it refuses an operation that mixes devices, and has no `.numpy()`. It also counts what
would make a real one wait: reads back to the host, and copies from it.
"""

import os
from collections import Counter

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from mwp_methods.training import distributed

aten = torch.ops.aten
NAME = "sim"
COUNTS = Counter()
_INDEXING = {
    aten.index.Tensor,
    aten.index_put.default,
    aten.index_put_.default,
    aten._index_put_impl_.default,
}
_SHAPED_BY_DATA = {
    aten.nonzero.default,
    aten.masked_select.default,
    aten._unique2.default,
    aten.repeat_interleave.Tensor,
}
_READS = {aten._local_scalar_dense.default, aten.equal.default, *_SHAPED_BY_DATA}


class Backend(_DummyBackendModule):
    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host_tensor):
        layout = {"strides": host_tensor.stride(), "storage_offset": host_tensor.storage_offset()}
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls, host_tensor.shape, dtype=host_tensor.dtype, device=f"{NAME}:0", **layout
        )
        wrapper.host_tensor = host_tensor
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _dispatch_operation(operation, arguments, options or {})

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        duplicate = self.detach().clone()
        return (
            nn.Parameter(duplicate, self.requires_grad)
            if isinstance(self, nn.Parameter)
            else duplicate
        )


class DeviceCheckMode(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return _dispatch_operation(operation, arguments, options or {})


def _map_tensors(function, value):
    """Faster than torch's pytree functions, which matters since every operator calls it."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list | tuple):
        return type(value)([_map_tensors(function, item) for item in value])
    if isinstance(value, dict):
        return {key: _map_tensors(function, item) for key, item in value.items()}
    return value


def _dispatch_operation(operation, arguments, options):
    tensors = []
    _map_tensors(tensors.append, (arguments, options))
    from_device = any(isinstance(value, OnDevice) for value in tensors)
    requested_device = options.get("device")
    to_device = (
        from_device if requested_device is None else torch.device(requested_device).type == NAME
    )
    if operation is aten.copy_.default:
        to_device, from_device = (isinstance(value, OnDevice) for value in arguments[:2])
    if not from_device and not to_device:
        return operation(*arguments, **options)
    on_host = [value for value in tensors if not isinstance(value, OnDevice) and value.dim()]
    if operation in (aten.copy_.default, aten._to_copy.default):
        COUNTS["reads" if from_device else "copies"] += from_device != to_device
    elif operation in _INDEXING and isinstance(arguments[0], OnDevice):
        allowed = [index for index in arguments[1] if index is not None]
        if any(all(value is not index for index in allowed) for value in on_host):
            raise RuntimeError(f"{operation} mixes devices")
        COUNTS["copies"] += len(on_host)
        COUNTS["reads"] += any(index.dtype == torch.bool for index in allowed)
    elif on_host and from_device:
        raise RuntimeError(f"{operation} mixes devices")
    COUNTS["reads"] += operation in _READS

    host_tensor, host_options = _map_tensors(
        lambda value: value.host_tensor if isinstance(value, OnDevice) else value,
        (arguments, options),
    )
    result = operation(
        *host_tensor, **host_options | ({} if requested_device is None else {"device": "cpu"})
    )
    if not to_device:
        return result
    result = _map_tensors(OnDevice, result)
    if result is None or not from_device:
        return arguments[0] if operation is aten.copy_.default else result
    return return_and_correct_aliasing(operation, arguments, options, result)


def _add_biases(from_input, from_state, input_bias, state_bias):
    return from_input + input_bias, from_state + state_bias


def _run_gru_cell(from_input, from_state, state, input_bias=0, state_bias=0):
    (x_r, x_z, x_n), (h_r, h_z, h_n) = (
        g.chunk(3, 1) for g in _add_biases(from_input, from_state, input_bias, state_bias)
    )
    new = torch.tanh(x_n + torch.sigmoid(x_r + h_r) * h_n)
    return new + torch.sigmoid(x_z + h_z) * (state - new), state.detach()


def _run_lstm_cell(from_input, from_state, cell, input_bias=0, state_bias=0):
    i, f, g, o = sum(_add_biases(from_input, from_state, input_bias, state_bias)).chunk(4, 1)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell, cell.detach()


def _create_empty(size, *strides, dtype=None, **ignored):
    host_tensor = (
        torch.empty_strided(size, *strides, dtype=dtype)
        if strides
        else torch.empty(size, dtype=dtype)
    )
    return OnDevice(host_tensor)


def _copy_from(source, target, non_blocking=False):
    return _dispatch_operation(aten.copy_.default, (target, source), {})


def install_device():
    """Register the simulated device as the default. Return the dispatch mode to enter."""
    _setup_privateuseone_for_python_backend(NAME, Backend())
    install_device.library = library = torch.library.Library("aten", "IMPL")
    # torch.tensor(..., device=) goes past the mode; recurrent cells have no CPU kernel to borrow.
    library.impl("empty.memory_format", _create_empty, "PrivateUse1")
    library.impl("empty_strided", _create_empty, "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    library.impl("_thnn_fused_gru_cell", _run_gru_cell, "AutogradPrivateUse1")
    library.impl("_thnn_fused_lstm_cell", _run_lstm_cell, "AutogradPrivateUse1")
    torch.autograd.set_multithreading_enabled(False)
    os.environ.pop("MWP_DEVICE", None)
    distributed.detect_best_device = lambda: NAME
    return DeviceCheckMode()
