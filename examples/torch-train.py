"""Trains a small classifier on all of a Slurm job's tasks, and resumes where it left off.

    srun python3 torch-train.py DATASET RUN_DIR [--epochs N] [--minutes M]

DATASET has a directory of 28x28 PGM images for each class, as unpack-fashion-mnist.py makes it.
Each task saves its own shard of each checkpoint. When its minutes are up, it exits with status 75.
"""
import argparse
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.utils.data import DataLoader, Dataset, DistributedSampler

PIXELS = 28 * 28
UNFINISHED = 75


class Images(Dataset):
    def __init__(self, root: Path):
        self.files = sorted(root.glob("*/*.pgm"))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int):
        file = self.files[index]
        pixels = torch.frombuffer(bytearray(file.read_bytes()[-PIXELS:]), dtype=torch.uint8)
        return pixels / 255, int(file.parent.name)


def shards(run_dir: Path, epoch: int) -> list[Path]:
    size = dist.get_world_size()
    return [run_dir / f"epoch-{epoch}" / f"shard-{rank}-of-{size}.pt" for rank in range(size)]


def save(run_dir: Path, epoch: int, model: nn.Module, optimizer: ZeroRedundancyOptimizer) -> None:
    """No task sees another node's shard before write-back, so none waits for one or merges them."""
    weights = list(model.state_dict().items())[dist.get_rank() :: dist.get_world_size()]
    shard = shards(run_dir, epoch)[dist.get_rank()]
    shard.parent.mkdir(parents=True, exist_ok=True)
    draft = shard.with_suffix(".tmp")
    torch.save({"weights": dict(weights), "optimizer": optimizer.optim.state_dict()}, draft)
    draft.rename(shard)


def resume(run_dir: Path, epochs: int, model: nn.Module, optimizer: ZeroRedundancyOptimizer) -> int:
    """Loads the latest checkpoint that has every shard: a node that died may have kept its last."""
    whole = [e for e in range(1, epochs + 1) if all(s.exists() for s in shards(run_dir, e))]
    latest = [max(whole, default=0)]
    dist.broadcast_object_list(latest)
    if latest[0] > 0:
        parts = [torch.load(shard, map_location="cpu") for shard in shards(run_dir, latest[0])]
        model.load_state_dict({k: v for part in parts for k, v in part["weights"].items()})
        optimizer.optim.load_state_dict(parts[dist.get_rank()]["optimizer"])
    return latest[0]


def train_epoch(model: nn.Module, optimizer: ZeroRedundancyOptimizer, loader: DataLoader) -> float:
    total = torch.zeros(1)
    for images, labels in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        total += loss.detach()
    dist.all_reduce(total)
    return total.item() / len(loader) / dist.get_world_size()


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(dataset: Path, run_dir: Path, epochs: int, minutes: float) -> int:
    deadline = time.monotonic() + 60 * minutes
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(PIXELS, 128), nn.ReLU(), nn.Linear(128, 10))
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=1e-3)
    images = Images(dataset)
    sampler = DistributedSampler(images)
    loader = DataLoader(images, batch_size=32, sampler=sampler, num_workers=2)

    done = resume(run_dir, epochs, model, optimizer)
    say(f"starting after epoch {done}, with {len(images)} images")
    for epoch in range(done + 1, epochs + 1):
        sampler.set_epoch(epoch)
        say(f"epoch {epoch}: loss {train_epoch(parallel, optimizer, loader):.6f}")
        save(run_dir, epoch, model, optimizer)
        is_late = [time.monotonic() > deadline]
        dist.broadcast_object_list(is_late)
        if is_late[0] and epoch < epochs:
            return UNFINISHED
    if dist.get_rank() == 0:
        torch.save(model.state_dict(), run_dir / "model.pt")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("run_dir", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=float("inf"))
    arguments = parser.parse_args()
    rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
    dist.init_process_group("gloo", rank=rank, world_size=size)
    status = train(**vars(arguments))
    dist.barrier()
    return status


if __name__ == "__main__":
    sys.exit(main())
