"""Tensors as the library's arrays, and PyTorch's operators as its own."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.distributed import ReduceOp
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from .._native import Region
from ..errors import _make

# What is left to do to the tensors once a call is over.
Steps = list[Callable[[], object]]

_FORMATS = {torch.bfloat16: "bf16", torch.float16: "e", torch.float32: "f", torch.float64: "d", torch.bool: "?"}
_FORMATS |= {torch.complex64: "Zf", torch.complex128: "Zd"}
_FORMATS |= {torch.int8: "b", torch.int16: "h", torch.int32: "i", torch.int64: "q"}
_FORMATS |= {torch.uint8: "B", torch.uint16: "H", torch.uint32: "I", torch.uint64: "Q"}

# For numbers, and for bools, whose sum in PyTorch is their `or`. By number, since PyTorch's enums are slow to compare.
_OPERATORS = {
    ReduceOp.SUM.value: ("sum", "or"),
    ReduceOp.AVG.value: ("sum", None),
    ReduceOp.PRODUCT.value: ("product", "and"),
    ReduceOp.MIN.value: ("min", "and"),
    ReduceOp.MAX.value: ("max", "or"),
    ReduceOp.BAND.value: ("bitand", "and"),
    ReduceOp.BOR.value: ("bitor", "or"),
    ReduceOp.BXOR.value: ("bitxor", "xor"),
}
AVERAGE = ReduceOp.AVG.value


def operator(op: ReduceOp.RedOpType, dtype: torch.dtype) -> str:
    name = _OPERATORS.get(op.value, (None, None))[dtype is torch.bool]
    if name is None:
        raise _make("argument", f"the allhands backend has no ReduceOp.{op.name} for {dtype}")
    return name


def checked(tensor: Tensor) -> Tensor:
    """The tensor, once it is known to have plain memory of its own in this process."""
    if isinstance(tensor, AsyncCollectiveTensor):
        tensor = tensor.wait()
    if not tensor.is_cpu:
        cause = f"the allhands backend takes only CPU tensors, but this one is on {tensor.device}"
        raise _make("argument", f"{cause}; move it with .cpu(), or use a group of that device's backend")
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise _make("argument", f"a {type(tensor).__name__} has no memory of its own; give the tensor that it wraps")
    if tensor.layout is not torch.strided or tensor.is_quantized or tensor.is_nested:
        raise _make("argument", "this call takes only plain dense tensors; convert this one, as with .to_dense()")
    return tensor


def region(tensor: Tensor | None) -> Region | None:
    """Of a tensor from `source` or `target`. It holds the storage, which a tensor may be given another of."""
    if tensor is None:
        return None
    size = tensor.element_size()
    element = _FORMATS.get(tensor.dtype) or f"{size}s"
    return Region(tensor.untyped_storage(), tensor.data_ptr(), tensor.numel(), element, size)


def _is_direct(tensor: Tensor) -> bool:
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def source(tensor: Tensor, apart_from: Tensor | None = None) -> Tensor:
    """The tensor's elements side by side: itself if they are, and share no memory with `apart_from`."""
    tensor = checked(tensor)
    start, other = tensor.data_ptr(), apart_from
    overlaps = other is not None and start - other.nbytes < other.data_ptr() < start + tensor.nbytes
    if _is_direct(tensor) and not overlaps:
        return tensor
    return tensor.new_empty(tensor.shape).copy_(tensor.detach())


def target(tensor: Tensor, steps: Steps, dtype: torch.dtype | None = None) -> Tensor:
    """Where a call can write the tensor's elements: itself, or else a copy, which a step copies back."""
    tensor = checked(tensor)
    if _is_direct(tensor) and dtype is None:
        return tensor
    copy = tensor.new_empty(tensor.shape, dtype=dtype).copy_(tensor.detach())
    steps.append(partial(tensor.copy_, copy))
    return copy


def _one_type(tensors: Sequence[Tensor]) -> list[Tensor]:
    if len(types := {tensor.dtype for tensor in tensors}) != 1:
        raise _make("argument", f"the tensors of a list must have one type, but these have {types or 'none'}")
    return [checked(tensor) for tensor in tensors]


def joined_source(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in _one_type(tensors)]).resolve_conj()


def joined_target(tensors: Sequence[Tensor], steps: Steps) -> Tensor:
    tensors, counts = _one_type(tensors), [tensor.numel() for tensor in tensors]
    room = tensors[0].new_empty(sum(counts))
    steps += (partial(tensor.copy_, part.view(tensor.shape)) for tensor, part in zip(tensors, room.split(counts)))
    return room


def divide(tensor: Tensor, divisor: int) -> None:
    """An average of integers is rounded towards zero, as NCCL's is."""
    tensor.div_(divisor, rounding_mode=None if tensor.is_floating_point() or tensor.is_complex() else "trunc")
