"""Keeping a step out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor


def without_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """Switches autocast off on the device of ``like``, if it is on.

    An autocast block becomes a subgraph of an exported program, which torch 2.6 can't save with a free batch size.
    """
    device = like.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()
