"""A second torch device whose memory is the CPU's. Importing this module registers it for good.

It gives real values and gradients, refuses what CUDA refuses, and notes each wait and transfer. It
shows nothing of CUDA's own kernels, of TF32 or of memory use, and its autocast casts nothing.
"""

import contextlib
import ctypes
import functools
from typing import NamedTuple

import torch
from torch.utils import backend_registration

NAME = "npu"
"""One that safetensors accepts."""
KEY, DLPACK_TYPE = "PrivateUse1", 12
TAKE_HOST_INDICES = {"aten::index", "aten::index_put_", "aten::_index_put_impl_"}
READ_BY_THE_HOST = {
    f"aten::{name}"
    for name in ("_local_scalar_dense", "nonzero", "masked_select", "equal", "repeat_interleave")
}

aten = torch.ops.aten
generator = torch.Generator()  # Its own, so that a checkpoint which loses it shows.
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_address = ctypes.pythonapi.PyCapsule_GetPointer
_address.restype, _address.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]


class Transfer(NamedTuple):
    numbers: int
    waits: bool
    """On CUDA, every copy waits for the device, except a non-blocking one towards it."""


transfers: list[Transfer] = []


class _Module(backend_registration._DummyBackendModule):
    manual_seed_all = staticmethod(generator.manual_seed)

    @property
    def random(self):
        return self

    def get_rng_state(self, device=None):
        return generator.get_state()

    def set_rng_state(self, state, device=None):
        generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_device_name(self, device=None):
        return "a simulated device"

    def device(self, index):
        return contextlib.nullcontext()


def _is_ours(value):
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def _view(tensor, storage, like):
    layout = like.storage_offset(), like.shape, like.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *layout)


def _on_device(tensor):
    """The same memory. Only DLPack lets Python give a storage another device."""
    raw = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
    capsule = torch.utils.dlpack.to_dlpack(raw if raw.numel() else raw.new_empty(16))
    ctypes.c_int32.from_address(_address(capsule, b"dltensor") + 8).value = DLPACK_TYPE
    storage = torch._C._from_dlpack(capsule).untyped_storage()
    return _view(torch._C._acc.create_empty_tensor((0,), tensor.dtype), storage, tensor)


def _on_host(tensor):
    """The same memory, valid for as long as `tensor` lives."""
    if not _is_ours(tensor):
        return tensor
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype)
    storage = _host_storage(tensor.untyped_storage())
    return _view(torch.empty(0, dtype=tensor.dtype), storage, tensor)


def _host_storage(storage):
    place = storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    return torch._C._construct_storage_from_data_pointer(*place)


def _become(tensor, host):
    moved = _on_device(host)
    return _view(tensor, moved.untyped_storage(), moved)


def _each(function, value):
    """As torch's `tree_map`, which would take half of all the time."""
    if isinstance(value, list | tuple):
        return type(value)([_each(function, it) for it in value])
    return function(value)


@functools.cache
def _facts(op):
    """Its name, whether it draws, and where it refuses the numbers that arrive unwrapped."""
    name, formal = op._schema.name, op._schema.arguments
    draws = any(it.name == "generator" and it.kwarg_only for it in formal)
    strict = not torch._C._should_allow_numbers_as_tensors(name.partition("::")[2])
    return name, draws, [n for n, it in enumerate(formal) if strict and str(it.type) == "Tensor"]


def _compute(op, *args, **kwargs):
    """Any operation, by the CPU's kernel."""
    (name, draws, tensor_places), given = _facts(op), {}

    def lowered(value, anywhere=False):
        if not isinstance(value, torch.Tensor):
            return torch.device("cpu") if isinstance(value, torch.device) else value
        if _is_ours(value):
            host = _on_host(value)
            given[id(host)] = host, value
            return host
        if value.ndim and not anywhere:
            raise RuntimeError(f"Expected all tensors of {op} on {NAME}, but found one on the CPU.")
        if value.ndim:
            transfers.append(Transfer(value.numel(), waits=True))
        return value

    def raised(value):
        if not isinstance(value, torch.Tensor):
            return value
        return given[id(value)][1] if id(value) in given else _on_device(value)

    indexes = name in TAKE_HOST_INDICES
    masked = indexes and any(_is_ours(it) and it.dtype == torch.bool for it in args[1])
    if name in READ_BY_THE_HOST or (name == "aten::index" and masked):
        transfers.append(Transfer(1, waits=True))
    args = [
        _each(functools.partial(lowered, anywhere=indexes and place == 1), it)
        for place, it in enumerate(args)
    ]
    kwargs = {key: _each(lowered, it) for key, it in kwargs.items()}
    if draws:
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a generator of {NAME}, but found one of the CPU.")
        kwargs["generator"] = generator
    for place in tensor_places:
        if place < len(args) and isinstance(args[place], int | float):
            args[place] = torch.as_tensor(args[place])
    result = op(*args, **kwargs)
    for host, tensor in given.values():
        if host.shape != tensor.shape:  # An `out=` that was resized.
            _become(tensor, host)
    return _each(raised, result)


def _copy(source, target, non_blocking=False):
    if _is_ours(source) != _is_ours(target):
        transfers.append(Transfer(source.numel(), waits=_is_ours(source) or not non_blocking))
    _on_host(target).copy_(_on_host(source))
    return target


def _resize(tensor, size, memory_format=None):
    if tuple(size) == tensor.shape:
        return tensor
    return _become(tensor, _on_host(tensor).clone().resize_(size, memory_format=memory_format))


def _empty(size, **options):
    return _on_device(torch.empty(size, **options | {"device": "cpu"}))


def _convolve_backward(of_outputs, inputs, weight, *rest):
    op = aten.convolution_backward.default
    return _compute(op, of_outputs, inputs, weight, [len(weight)], *rest)


def _lstm_cell(inputs, hidden, cell, input_bias=None, hidden_bias=None):
    """CUDA's fused kernel, which the CPU lacks."""
    gates = inputs + hidden + (0 if input_bias is None else input_bias + hidden_bias)
    i, f, g, o = gates.chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    after = f * cell + i * g
    return o * after.tanh(), after, torch.cat([i, f, g, o], 1)


def _lstm_cell_backward(of_hidden, of_cell, cell, after, gates, has_bias):
    (i, f, g, o), tanh = gates.chunk(4, 1), after.tanh()
    of_hidden = torch.zeros_like(cell) if of_hidden is None else of_hidden
    total = of_hidden * o * (1 - tanh * tanh) + (0 if of_cell is None else of_cell)
    parts = [total * g * i * (1 - i), total * cell * f * (1 - f), total * i * (1 - g * g)]
    of_gates = torch.cat([*parts, of_hidden * tanh * o * (1 - o)], 1)
    return of_gates, total * f, of_gates.sum(0) if has_bias else None


def _restore(storage, location):
    """For `torch.load`, whose own way needs an allocator, which the device lacks."""
    if location.startswith(NAME):
        return _on_device(torch.empty(0, dtype=torch.uint8).set_(storage).clone()).untyped_storage()
    return None


def _clone(storage, usual=torch.UntypedStorage.clone):
    """The same for `deepcopy`."""
    return _restore(_host_storage(storage), NAME) if storage.device.type == NAME else usual(storage)


backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
torch.autograd.set_multithreading_enabled(False)
torch.serialization.register_package(5, lambda _: None, _restore)
torch.UntypedStorage.clone = _clone
_everything, _kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_everything.fallback(_compute, KEY)
_everything.fallback(torch.library.fallthrough_kernel, f"Autocast{KEY}")
for _name, _kernel in {
    "_copy_from": _copy,
    "resize_": _resize,
    "empty.memory_format": _empty,
    "convolution_overrideable": lambda *args: _compute(aten.convolution.default, *args),
    "convolution_backward_overrideable": _convolve_backward,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_cell_backward,
}.items():
    _kernels.impl(_name, _kernel, KEY)
# Views touch only sizes and strides, so the CPU's kernels serve as they are.
for _op in (
    *(it.default for it in (aten.as_strided, aten.view, aten._reshape_alias, aten.unfold)),
    *(aten.set_.source_Storage, aten.set_.source_Storage_storage_offset, aten.set_.source_Tensor),
):
    _kernels.impl(_op, lambda *a, op=_op, **k: op.redispatch(_CPU, *a, **k), KEY)
# As for CUDA, `Module.to` keeps each Parameter, or an earlier optimiser would step stale ones.
for _key in (KEY, f"Autograd{KEY}"):
    _kernels.impl("_has_compatible_shallow_copy_type", lambda a, b: True, _key)
