"""Two ranks share five batches, so rank 0 takes one step more."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
model = DistributedDataParallel(torch.nn.Linear(4, 1))
batches = list(torch.randn(5, 8, 4))

for batch in batches[dist.get_rank() :: dist.get_world_size()]:
    model(batch).sum().backward()
dist.barrier()
