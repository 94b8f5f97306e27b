"""The device to train on, and the other processes when torchrun starts several."""

import os
from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, distributed

RANK, COUNT = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@cache
def device() -> torch.device:
    chosen = torch.device("cpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(chosen := torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
    if COUNT > 1:
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    return chosen


def tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values)).to(device())


def mixed_precision() -> torch.autocast:
    if device().type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(False))
    return torch.autocast("cpu", torch.bfloat16, torch.cpu._is_avx512_bf16_supported())


def average_across(tensors: Iterable[Tensor]) -> None:
    """In place. Every process then holds the same values, and so takes the same decisions."""
    if COUNT > 1:
        for each in tensors:
            shared = each.contiguous()
            distributed.all_reduce(shared)
            each.copy_(shared / COUNT)


def wait_for_all() -> None:
    if COUNT > 1:
        device()
        distributed.barrier()
