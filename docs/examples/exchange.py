"""Right under gloo, and a hang under NCCL."""

import torch
import torch.distributed as dist

dist.init_process_group("nccl")
rank = dist.get_rank()
mine, theirs = torch.full((4,), float(rank)).cuda(rank), torch.empty(4).cuda(rank)

receiving = dist.irecv(theirs, 1 - rank)
sending = dist.isend(mine, 1 - rank)
receiving.wait()
sending.wait()
print("rank", rank, "got", theirs[0].item())
dist.destroy_process_group()
