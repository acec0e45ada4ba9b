"""A second torch device whose memory is the CPU's. Importing this module registers it for good.

It gives real values and gradients, refuses what CUDA refuses, and notes each wait and transfer. It
shows nothing of CUDA's own kernels, of TF32 or of memory use.
"""

import contextlib
import ctypes
from typing import NamedTuple

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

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

    def get_rng_state(self, device=None):
        return generator.get_state()

    def set_rng_state(self, state, device=None):
        generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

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
    own = tensor.untyped_storage()
    place = own.data_ptr(), torch.device("cpu"), own.nbytes()
    storage = torch._C._construct_storage_from_data_pointer(*place)
    return _view(torch.empty(0, dtype=tensor.dtype), storage, tensor)


def _become(tensor, host):
    moved = _on_device(host)
    return _view(tensor, moved.untyped_storage(), moved)


def _compute(op, *args, **kwargs):
    """Any operation, by the CPU's kernel."""
    name, formal = op._schema.name, op._schema.arguments
    checked = (args[0], args[2:]) if name in TAKE_HOST_INDICES else args
    for it in tree_leaves((checked, kwargs)):
        if isinstance(it, torch.Tensor) and it.ndim and not _is_ours(it):
            raise RuntimeError(f"Expected all tensors of {op} on {NAME}, but found one on the CPU.")
    masks = [it for it in tree_leaves(args[1:2]) if _is_ours(it) and it.dtype == torch.bool]
    if name in READ_BY_THE_HOST or (name == "aten::index" and masks):
        transfers.append(Transfer(1, waits=True))
    given = {}

    def lowered(value):
        if _is_ours(value):
            host = _on_host(value)
            given[id(host)] = host, value
            return host
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def raised(value):
        if not isinstance(value, torch.Tensor):
            return value
        return given[id(value)][1] if id(value) in given else _on_device(value)

    args, kwargs = tree_map(lowered, (args, kwargs))
    if any(it.name == "generator" and it.kwarg_only for it in formal):
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a generator of {NAME}, but found one of the CPU.")
        kwargs["generator"] = generator
    if name.startswith(("aten::bitwise", "aten::__")):  # Their wrapped numbers arrive bare.
        pairs = zip(args, formal, strict=False)
        args = [torch.as_tensor(it) if str(its.type) == "Tensor" else it for it, its in pairs]
    result = op(*args, **kwargs)
    for host, tensor in given.values():
        if host.shape != tensor.shape:  # An `out=` that was resized.
            _become(tensor, host)
    return tree_map(raised, result)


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


backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
torch.autograd.set_multithreading_enabled(False)
_everything, _kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_everything.fallback(_compute, KEY)
for _name, _kernel in {
    "_copy_from": _copy,
    "resize_": _resize,
    "empty.memory_format": _empty,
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
