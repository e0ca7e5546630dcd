"""A process group's sends and receives."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from . import client, places, tensors, values
from .work import Policy, Work, exception


def _fits(sent: Tensor, wanted: Tensor) -> bool:
    """A flat tensor fits any shape of its length."""
    flat = min(sent.squeeze().dim(), wanted.squeeze().dim()) <= 1
    return tensors.describe(sent, flat) == tensors.describe(wanted, flat)


class Link:
    """A group's handle in the runner, and the rules that it follows there."""

    def __init__(self, handle: int, members: list[int], nccl: bool, policy: Policy) -> None:
        self.handle, self.members, self.nccl, self.policy = handle, members, nccl, policy
        self.collectives: list[Work] = []  # that are open, oldest first
        self.batch: list[tuple[Work, dict[str, Any]]] | None = None

    def start(self, site: int, method: str, *arguments: Any) -> Any:
        """Under NCCL's rules this may block. It has no timeout then, so a hang is a deadlock."""
        rank = client.current()
        try:
            if not self.nccl:
                return rank.call(site, self.handle, method, *arguments)[0]
            (began,) = rank.call(site, client.WORLD, "now")
            request = rank.call(site, self.handle, method, *arguments)[0]
        except client.CallError as error:
            raise exception(error, self.policy.error, site) from None
        waited = rank.call(site, client.WORLD, "now")[0] - began
        if waited > self.policy.timeout:
            raise self.policy.error(
                f"Timed out: NCCL waited {waited:.0f} s for its peers to connect, "
                f"and the timeout is {self.policy.timeout:g} s"
            )
        return request

    def await_writers(self, read: list[Tensor]) -> None:
        """A call reads its input only after the group's earlier calls have written it."""
        for work in reversed(self.collectives):
            if any(tensors.overlap(one, other) for one in work.outputs for other in read):
                return work.settle()

    def _post(self, work: Work, entry: dict[str, Any], method: str, *arguments: Any) -> Work:
        if self.batch is None:
            work.begin(self.start(work.site, method, *arguments))
        else:
            self.batch.append((work, entry))
        return work

    def end_batch(self) -> list[Work]:
        batch, self.batch = self.batch or [], None
        works = [work for work, _ in batch]
        if batch:
            site = client.current().site("dist.batch_isend_irecv")
            requests = self.start(site, "batch", [entry for _, entry in batch])
            for work, request in zip(works, requests):
                work.site, work.batch = site, works
                work.begin(request)
        return works

    def _check_peer(self, site: int, call: str, peer: int) -> None:
        if not 0 <= peer < len(self.members):
            message = f"{call} names rank {peer}, but its group has {len(self.members)} ranks"
            client.current().fail(site, "rank_out_of_range", message, size=len(self.members))

    def send(self, tensor: Tensor, peer: int, tag: int) -> Work:
        rank, call = client.current(), places.public_call("dist.isend")
        site = rank.site(call)
        self._check_peer(site, call, peer)
        self.await_writers([tensor])
        packed, version = tensors.pack(tensor), tensors.version(tensor)

        def finish(_: list[Any]) -> None:
            if tensors.version(tensor) != version and tensors.to_bytes(tensor) != packed["data"]:
                message = f"the tensor of {call} was changed before its wait"
                advice = "\n\n  next: wait for the send first, or send a clone"
                rank.fail(site, "buffer_in_use", message + advice)

        work = Work(site, self.policy, finish)
        where = rank.call(site, client.WORLD, "describe")[0].decode(errors="replace")
        payload = values.encode({**packed, "sender": f"{call} at {where}"})
        entry = {"to": peer, "tag": tag, "payload": payload}
        return self._post(work, entry, "issend", peer, tag, payload)

    def receive(self, tensor: Tensor, peer: int | None, tag: int) -> Work:
        rank, call = client.current(), places.public_call("dist.irecv")
        site = rank.site(call)
        if peer is None and self.nccl:
            raise RuntimeError("ProcessGroupNCCL does not support recvAnysource")
        self._check_peer(site, call, peer or 0)

        def finish(results: list[Any]) -> None:
            work.source = results[1] if peer is None else peer
            self._deliver(results[0], tensor, site, f"{call} takes", self.members[work.source])

        work = Work(site, self.policy, finish, [tensor])
        if peer is None:
            work.begin(self.start(site, "irecv_any", {"tag": tag}))
            return work
        return self._post(work, {"from": peer, "tag": tag}, "irecv", peer, tag)

    @staticmethod
    def _deliver(payload: bytes, tensor: Tensor, site: int, taker: str, source: int) -> None:
        def refuse(sender: str, sent: str, advice: str) -> None:
            message = f"{taker} {tensors.describe(tensor)}, but rank {source}{sender} sent {sent}"
            client.current().fail(site, "message_mismatch", f"{message}\n\n  next: {advice}")

        def use(found: list[Tensor]) -> None:
            if not _fits(found[0], tensor):
                sender = packed.text("sender") and "'s " + packed.text("sender")
                advice = "give both sides the same shape and dtype, or compare their order of calls"
                refuse(sender, tensors.describe(found[0]), advice)
            tensors.store(tensor, found[0])

        try:
            packed = values.decode(payload)
            tensors.unpack([packed], use)
        except ValueError:
            advice = (
                "a scripted rank sends ranklab.encode({ dtype = ..., shape = ..., data = ... })"
            )
            refuse("", f"{len(payload)} bytes that are no tensor", advice)
