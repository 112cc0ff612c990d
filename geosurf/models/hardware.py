"""Choosing the device and the precision."""

from typing import Literal

import torch

from geosurf.errors import InputError
from geosurf.models.processes import Processes

Precision = Literal["auto", "fp32", "bf16"]


def choose_device(device: str = "auto") -> torch.device:
    """``auto`` is a CUDA GPU where there is one, and otherwise the CPU.

    Without a number, ``cuda`` is this process's own GPU: the processes of a node take those that they see in turn.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = device.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise InputError(f"The device is auto, cpu, cuda or cuda:N; got {device!r}.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"There is no device {device}: PyTorch sees {torch.cuda.device_count()} GPUs. Use cpu or auto."
        )
    if kind == "cuda" and not index and (local_rank := Processes.launched().local_rank):
        return torch.device(kind, local_rank % torch.cuda.device_count())
    return torch.device(device)


def uses_bf16(precision: str, device: torch.device) -> bool:
    """``auto`` is bf16 where the hardware has instructions for it; emulated, it is slower than fp32."""
    if precision not in ("auto", "fp32", "bf16"):
        raise InputError(f"The precision is auto, fp32 or bf16; got {precision!r}.")
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
