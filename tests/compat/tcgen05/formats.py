"""The number formats of an MMA's operands, written out from their definitions."""

import numpy as np
import torch

# Bits of exponent and mantissa.
SMALL = {"e4m3": (4, 3), "e5m2": (5, 2), "e2m3": (2, 3), "e3m2": (3, 2), "e2m1": (2, 1)}
WIDE = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}


def bits_of(name):
    return 1 + sum(SMALL[name]) if name in SMALL else 8 * WIDE[name].itemsize if name in WIDE else 8


def draw(name, shape, generator):
    """Random codes of a format, and their values. All are finite, and none is large."""
    if name in WIDE:
        values = torch.from_numpy(generator.integers(-64, 65, shape) / 16).to(WIDE[name])
        codes = values.view(torch.int32 if bits_of(name) == 32 else torch.int16).numpy().astype(np.int64)
        return codes % 2 ** bits_of(name), values.double().numpy()
    codes = generator.integers(0, 2 ** bits_of(name), shape)
    if name in ("u8", "s8"):
        return codes, codes.astype(np.uint8).view(np.int8 if name == "s8" else np.uint8).astype(float)
    if bits_of(name) == 8:
        codes &= 0xBF
    return codes, value_of(codes, name)


def value_of(codes, name):
    exponent_bits, mantissa_bits = SMALL[name]
    mantissa, exponent = codes % 2**mantissa_bits, codes // 2**mantissa_bits % 2**exponent_bits
    size = (mantissa / 2**mantissa_bits + (exponent > 0)) * 2.0 ** (
        np.maximum(exponent, 1) + 1 - 2 ** (exponent_bits - 1)
    )
    return np.where(codes >> (exponent_bits + mantissa_bits), -size, size)


def draw_scales(name, shape, generator):
    if name == "ue8m0":
        codes = generator.integers(124, 130, shape)
        return codes, 2.0 ** (codes - 127)
    codes = generator.integers(0, 0x48, shape)
    return codes, value_of(codes, "e4m3")


def packed(codes, bits):
    """The codes along the last axis as bytes, lowest bit first."""
    each_bit = (codes[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(each_bit.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")
