"""PyTorch's collectives on the library's. The methods' names and arguments are those of `ProcessGroup`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .. import _native as native
from ..errors import Error, _make
from ._group import BaseGroup
from ._tensors import AVERAGE, divide, joined_source, joined_target, operator, region, source, target
from ._work import Work

# In these a rank could finish without hearing from all the others, and so miss that their sizes differ.
_END_TOGETHER = {native.BCAST, native.REDUCE, native.GATHER, native.SCATTER, native.ALLTOALLV}


def _op(opts: Any) -> ReduceOp.RedOpType:
    op = getattr(opts, "reduceOp", opts)
    return ReduceOp.SUM if op is None else getattr(op, "op", op)


def _root(opts: Any) -> int:
    return opts if isinstance(opts, int) else getattr(opts, "rootRank", 0)


def _listed(tensors: Tensor | list[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else tensors


def _counts(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


class Group(BaseGroup):
    def _call(
        self,
        work: Work,
        opts: Any,
        number: int,
        data: Tensor | None = None,
        out: Tensor | None = None,
        op: str = "",
        sent: list[int] | None = None,
        received: list[int] | None = None,
    ) -> Work:
        """Adds a collective to `work`. Unless the options ask for that, it is made at once and not only started."""
        blocks = (None if sent is None else (sent, None)), (None if received is None else (received, None))
        arguments = number, region(data), region(out), op, _root(opts), *blocks, number in _END_TOGETHER
        try:
            request = self.team._team.collective(getattr(opts, "asyncOp", True), *arguments)
        except Error as error:
            raise self._explain(error) from None
        if request is not None:
            work.requests.append(request)
        return work

    def _require(self, name: str, counts: list[int], expected: list[int]) -> None:
        if counts != expected:
            self._refuse_sizes(f"the numbers of elements in {name} are {counts}, but the call needs {expected}")

    def _require_own(self, name: str, counts: list[int], own: int) -> None:
        """A list whose tensors may differ in size has one for each rank, and this rank's has `own` elements."""
        if len(counts) != self.team.size:
            self._refuse_sizes(f"{name} has {len(counts)} tensors, but the group has {self.team.size} ranks")
        self._require(name, counts, [own if rank == self.team.rank else it for rank, it in enumerate(counts)])

    def _reduced(self, work: Work, tensor: Tensor, opts: Any) -> tuple[Tensor, str]:
        """Where a reduction's result is to go, and its operator."""
        name = operator(op := _op(opts), tensor.dtype)
        if op.value != AVERAGE:
            return target(tensor, work.steps), name
        # The sum of short numbers overflows long before their average does.
        wider = torch.float32 if tensor.is_floating_point() else torch.int64
        room = target(tensor, work.steps, wider if tensor.element_size() < wider.itemsize else None)
        work.steps.insert(0, partial(divide, room, self.team.size))
        return room, name

    def barrier(self, opts: Any = None) -> Work:
        work, timeout = self._work([]), getattr(opts, "timeout", None)
        if timeout is not None and timeout.total_seconds() > 0:
            work.timeout, opts = timeout, None
        return self._call(work, opts, native.BARRIER)

    def broadcast(self, tensors: Tensor | list[Tensor], opts: Any = None) -> Work:
        (tensor,), work = _listed(tensors), self._work(_listed(tensors))
        data = source(tensor) if _root(opts) == self.team.rank else target(tensor, work.steps)
        return self._call(work, opts, native.BCAST, data)

    def allreduce(self, tensors: Tensor | list[Tensor], opts: Any = None) -> Work:
        (tensor,), work = _listed(tensors), self._work(_listed(tensors))
        if tensor.is_sparse:
            self._allreduce_sparse(tensor, _op(opts))
            return work
        data, op = self._reduced(work, tensor, opts)
        return self._call(work, opts, native.ALLREDUCE, data, None, op)

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        work = self._work(tensors)
        for data, op in [self._reduced(work, tensor, opts) for tensor in tensors]:
            self._call(work, opts, native.ALLREDUCE, data, None, op)
        return work

    def _allreduce_sparse(self, tensor: Tensor, op: ReduceOp.RedOpType) -> None:
        """It blocks, because the ranks must hear how many entries the others have."""
        if op != ReduceOp.SUM:
            raise _make("argument", f"sparse tensors can only be summed, but the call asks for ReduceOp.{op.name}")
        own = tensor.detach().coalesce()
        indices, values = source(own.indices().T), source(own.values())
        facts = self.team.allgather_object((len(values), (tuple(own.shape), own.sparse_dim(), own.dtype)))
        for rank, (_, kind) in enumerate(facts):
            if kind != facts[0][1]:
                raise _make("mismatch", f"the sparse tensor is {facts[0][1]} on rank 0, but {kind} on rank {rank}")
        gathered = []
        for mine in (indices, values):
            parts = [mine.new_empty((entries, *mine.shape[1:])) for entries, _ in facts]
            self.allgather([parts], [mine]).wait()
            gathered.append(torch.cat(parts))
        total = torch.sparse_coo_tensor(gathered[0].T, gathered[1], own.shape, check_invariants=False)
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    def reduce(self, tensors: list[Tensor], opts: Any = None) -> Work:
        (tensor,), work = tensors, self._work(tensors)
        data, op = self._reduced(work, tensor, opts)
        if _root(opts) != self.team.rank:
            work.steps.clear()
        return self._call(work, opts, native.REDUCE, data, None, op)

    def allgather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        work = self._work([tensor for parts in outputs for tensor in parts])
        for parts, tensor in zip(outputs, inputs, strict=True):
            data, out, counts = source(tensor), joined_target(parts, work.steps), _counts(parts)
            self._require_own("the output list", counts, data.numel())
            if len(set(counts)) == 1:
                self._call(work, opts, native.ALLGATHER, data, out)
            else:
                self._call(work, opts, native.ALLGATHERV, data, out, received=counts)
        return work

    def allgather_coalesced(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        """Here the outputs are listed by rank first."""
        return self.allgather([list(parts) for parts in zip(*outputs, strict=True)], inputs, opts)

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        work = self._work(outputs)
        for output, tensor in zip(outputs, inputs, strict=True):
            out = target(output, work.steps)
            data = source(tensor, out)
            self._require("the output", [out.numel()], [data.numel() * self.team.size])
            self._call(work, opts, native.ALLGATHER, data, out)
        return work

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def gather(self, outputs: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        (tensor,), work = inputs, self._work(outputs[0] if outputs else [])
        data, out = source(tensor), None
        if _root(opts) == self.team.rank:
            out = joined_target(outputs[0], work.steps)
            self._require("the gather list", _counts(outputs[0]), [data.numel()] * self.team.size)
        return self._call(work, opts, native.GATHER, data, out)

    def scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        (output,), work = outputs, self._work(outputs)
        data, out = None, target(output, work.steps)
        if _root(opts) == self.team.rank:
            data = joined_source(inputs[0])
            self._require("the scatter list", _counts(inputs[0]), [out.numel()] * self.team.size)
        return self._call(work, opts, native.SCATTER, data, out)

    def _widened(self, data: Tensor, output: Tensor, out: Tensor) -> Tensor:
        """The input in the type that an average is summed in. One of another type than its output is left to fail."""
        return data.to(out.dtype) if data.dtype == output.dtype else data

    def reduce_scatter(self, outputs: list[Tensor], inputs: list[list[Tensor]], opts: Any = None) -> Work:
        work = self._work(outputs)
        for output, parts in zip(outputs, inputs, strict=True):
            out, op = self._reduced(work, output, opts)
            data, counts = self._widened(joined_source(parts), output, out), _counts(parts)
            self._require_own("the input list", counts, out.numel())
            if len(set(counts)) == 1:
                self._call(work, opts, native.REDUCE_SCATTER_BLOCK, data, out, op)
            else:
                self._call(work, opts, native.REDUCE_SCATTER, data, out, op, sent=counts)
        return work

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        work = self._work(outputs)
        for output, tensor in zip(outputs, inputs, strict=True):
            out, op = self._reduced(work, output, opts)
            data = self._widened(source(tensor, out), output, out)
            self._require("the input", [data.numel()], [out.numel() * self.team.size])
            self._call(work, opts, native.REDUCE_SCATTER_BLOCK, data, out, op)
        return work

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        work = self._work(outputs)
        data, out = joined_source(inputs), joined_target(outputs, work.steps)
        return self._alltoall(work, opts, data, out, _counts(inputs), _counts(outputs))

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, output_rows: list[int], input_rows: list[int], opts: Any = None
    ) -> Work:
        work = self._work([output])
        out = target(output, work.steps)
        data = source(tensor, out)
        return self._alltoall(work, opts, data, out, self._split(data, input_rows), self._split(out, output_rows))

    def _split(self, tensor: Tensor, rows: list[int]) -> list[int]:
        """The elements for each rank, from its rows. With none listed, the ranks share the rows equally."""
        total, size = tensor.shape[0] if tensor.dim() else 1, self.team.size
        listed = list(rows) or [total // size] * size
        if len(listed) != size or sum(listed) != total or min(listed) < 0:
            self._refuse_sizes(f"a tensor's {total} rows cannot be split {rows or 'equally'} among {size} ranks")
        return [count * tensor.shape[1:].numel() for count in listed]

    def _alltoall(self, work: Work, opts: Any, data: Tensor, out: Tensor, sent: list[int], received: list[int]) -> Work:
        self._require_own("the input", sent, sent[self.team.rank] if self.team.rank < len(sent) else 0)
        self._require_own("the output", received, sent[self.team.rank])
        return self._call(work, opts, native.ALLTOALLV, data, out, sent=sent, received=received)

    # Their names before PyTorch 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
