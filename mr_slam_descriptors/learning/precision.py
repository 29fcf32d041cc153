"""Decides whether networks run in bfloat16."""

from functools import cache

import torch


@cache
def has_bfloat16(device: str) -> bool:
    """Return whether a device has bfloat16 instructions. Emulating them is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
