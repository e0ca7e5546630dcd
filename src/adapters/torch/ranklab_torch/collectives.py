"""A process group's collectives. The runner moves the tensors, and each rank does its own sums."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from torch import Tensor
from torch.distributed import ReduceOp

from . import client, places, tensors
from .messages import Link
from .tensors import describe
from .work import Work

# Gets a list of tensors from each rank that sent this one any, in rank order.
Use = Callable[[list[list[Tensor]]], None]

MOST_DESCRIBED = 8


def _describe_all(given: Sequence[Tensor], flat: bool = False) -> str:
    described = [describe(each, flat) for each in given]
    if len(described) > MOST_DESCRIBED and len(set(described)) == 1:
        return f"{len(described)} of {described[0]}"
    return ", ".join(described)


class Collectives:
    def __init__(self, link: Link, index: int) -> None:
        self.link, self.index, self.size = link, index, len(link.members)

    def _run(
        self,
        name: str,
        pattern: str,
        inputs: Sequence[Sequence[Tensor]] | None,
        outputs: Sequence[Tensor],
        use: Use,
        **terms: Any,
    ) -> Work:
        """`inputs` has a list of tensors for each receiver, or one list for them all."""
        link, rank = self.link, client.current()
        site = rank.site(name)
        if not 0 <= terms.get("root", 0) < self.size:
            message = f"{name} names rank {terms['root']}, but its group has {self.size} ranks"
            rank.fail(site, "rank_out_of_range", message, size=self.size)
        link.await_writers([tensor for each in inputs or () for tensor in each])
        readers = self.size if pattern in ("allgather", "broadcast") else 1
        packed = [[tensors.pack(tensor, readers) for tensor in each] for each in inputs or ()]
        value: Any = packed if pattern in ("scatter", "alltoall") else packed and packed[0]
        own = (places.find(places.stack(), name)[0].via or name).startswith("dist.")
        watched = [tensors.watch(tensor) for each in inputs or () for tensor in each if own]

        def finish(results: list[Any]) -> None:
            if any(changed() for changed in watched):
                message = f"the tensor of {name} was changed before its wait"
                rank.fail(site, "buffer_in_use", message + "\n\n  next: wait for it first")
            if not results:
                return
            lists = [results[0]] if pattern in ("broadcast", "scatter") else results[0]
            count = len(lists[0])
            try:
                tensors.unpack(
                    [each for sent in lists for each in sent],
                    lambda found: use(
                        [found[at : at + count] for at in range(0, len(found), count)]
                    ),
                )
            except _Misfit as misfit:
                rank.fail(site, "collective_mismatch", f"in {name}, {misfit}")

        work = Work(site, link.policy, finish, outputs)
        options = {**terms, "value": value or None, "async": True, "synchronous": True}
        request = link.start(site, "collective", pattern, options)
        work.begin(request)
        if not own:
            rank.call(site, request, "detach")  # PyTorch leaves some of its own unwaited
        work.queue = link.collectives
        work.queue.append(work)
        return work

    def _store_each(self, outputs: Sequence[Tensor]) -> Use:
        """Only the receiver can tell whether parts of different sizes fit."""
        self._check_list(outputs)

        def use(parts: list[list[Tensor]]) -> None:
            for member, output, (part,) in zip(self.link.members, outputs, parts):
                if describe(part, True) != describe(output, True):
                    raise _Misfit(
                        f"rank {member} sends {describe(part)}, but this rank takes "
                        f"{describe(output)} from it\n\n  next: make the sizes and dtypes agree"
                    )
                tensors.store(output, part)

        return use

    def _check_list(self, given: Sequence[Tensor]) -> None:
        if len(given) != self.size:
            raise ValueError(f"the list has {len(given)} tensors, for {self.size} ranks")

    def _check_whole(self, whole: Tensor, part: Tensor) -> None:
        if whole.dtype != part.dtype or whole.numel() != part.numel() * self.size:
            raise RuntimeError(
                f"{describe(whole)} is not {describe(part)} for each of {self.size} ranks"
            )

    def _reducer(self, outputs: Sequence[Tensor], op: ReduceOp) -> Use:
        def use(parts: list[list[Tensor]]) -> None:
            for at, output in enumerate(outputs):
                tensors.reduce_into(output, [each[at] for each in parts], op)

        return use

    @staticmethod
    def _store(outputs: Sequence[Tensor]) -> Use:
        def use(parts: list[list[Tensor]]) -> None:
            for output, part in zip(outputs, parts[0]):
                tensors.store(output, part)

        return use

    def barrier(self, name: str = "dist.barrier", shape: str | None = None) -> Work:
        return self._run(name, "barrier", None, [], lambda _: None, shape=shape)

    def broadcast(self, given: list[Tensor], root: int) -> Work:
        inputs = [given] if root == self.index else None
        use: Use = (lambda _: None) if inputs else self._store(given)
        terms = {"root": root, "shape": _describe_all(given)}
        return self._run("dist.broadcast", "broadcast", inputs, given, use, **terms)

    def reduce(self, given: list[Tensor], op: ReduceOp, root: int | None = None) -> Work:
        terms = {"op": "ReduceOp." + tensors.op_name(op), "shape": _describe_all(given)}
        use = self._reducer(given, op)
        if root is None:
            return self._run("dist.all_reduce", "allgather", [given], given, use, **terms)
        return self._run("dist.reduce", "gather", [given], given, use, root=root, **terms)

    def all_gather(self, outputs: list[Tensor], given: Tensor) -> Work:
        use = self._store_each(outputs)
        uneven = self.link.nccl and len({describe(each) for each in outputs}) > 1
        shape = "sizes that differ" if uneven else describe(given)
        return self._run("dist.all_gather", "allgather", [[given]], outputs, use, shape=shape)

    def all_gather_flat(self, outputs: list[Tensor], given: list[Tensor]) -> Work:
        for output, each in zip(outputs, given):
            self._check_whole(output, each)

        def use(parts: list[list[Tensor]]) -> None:
            for at, output in enumerate(outputs):
                tensors.store_joined(output, [each[at] for each in parts])

        name, shape = "dist.all_gather_into_tensor", _describe_all(given, True)
        return self._run(name, "allgather", [given], outputs, use, shape=shape)

    def gather(self, outputs: list[Tensor], given: Tensor, root: int) -> Work:
        use: Use = self._store_each(outputs) if root == self.index else lambda _: None
        terms = {"root": root, "shape": describe(given)}
        return self._run("dist.gather", "gather", [[given]], outputs, use, **terms)

    def scatter(self, output: Tensor, given: list[Tensor], root: int) -> Work:
        inputs = [[each] for each in given] if root == self.index else None
        if inputs is not None:
            self._check_list(given)
            if {describe(each, True) for each in given} != {describe(output, True)}:
                raise ValueError(f"{_describe_all(given)} are not all {describe(output)}")
        terms = {"root": root, "shape": describe(output)}
        return self._run(
            "dist.scatter", "scatter", inputs, [output], self._store([output]), **terms
        )

    def reduce_scatter(self, output: Tensor, given: list[Tensor], op: ReduceOp) -> Work:
        self._check_list(given)
        if describe(given[self.index], True) != describe(output, True):
            raise ValueError(f"{describe(given[self.index])} does not fit {describe(output)}")
        terms = {"op": "ReduceOp." + tensors.op_name(op), "shape": _describe_all(given, True)}
        inputs, use = [[each] for each in given], self._reducer([output], op)
        return self._run("dist.reduce_scatter", "alltoall", inputs, [output], use, **terms)

    def reduce_scatter_flat(self, outputs: list[Tensor], given: list[Tensor], op: ReduceOp) -> Work:
        for output, each in zip(outputs, given):
            self._check_whole(each, output)
        rows = [each.reshape(self.size, output.numel()) for output, each in zip(outputs, given)]
        inputs = [[each[at] for each in rows] for at in range(self.size)]
        terms = {"op": "ReduceOp." + tensors.op_name(op), "shape": _describe_all(given, True)}
        use = self._reducer(outputs, op)
        return self._run("dist.reduce_scatter_tensor", "alltoall", inputs, outputs, use, **terms)

    def all_to_all(self, outputs: Sequence[Tensor], given: Sequence[Tensor], name: str) -> Work:
        self._check_list(given)
        inputs = [[each] for each in given]
        return self._run(name, "alltoall", inputs, outputs, self._store_each(outputs))

    def split(self, tensor: Tensor, lengths: list[int]) -> Sequence[Tensor]:
        if not lengths and len(tensor) % self.size:
            raise RuntimeError("Tensor's dim 0 does not divide equally across group size")
        return list(tensor.data.split(lengths or [len(tensor) // self.size] * self.size))


class _Misfit(Exception):
    pass
