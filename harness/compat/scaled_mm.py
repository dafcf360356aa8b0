"""FP4 `torch._scaled_mm` and `torch.nn.functional.scaled_mm` for devices that lack it.

It replaces the dispatcher's kernels, so aliases, `torch.compile` and graph capture all reach it. It
never synchronises, and any call that is not FP4 goes to the kernel that was there before.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_OUTPUT_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
# The values of torch's ScalingType and SwizzleType.
_WHOLE_TENSOR = 0
_BLOCKS_OF_16 = 2
_SWIZZLED = 1


class ScaledMmEmulation:
    """Emulates FP4 `torch._scaled_mm` on one type of device, until it is closed or garbage-collected."""

    def __init__(self, device: torch.device, on_use: Callable[[], None]) -> None:
        self._on_use = on_use
        magnitudes = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
        codes = [sign * magnitude for sign in (1, -1) for magnitude in magnitudes]
        pairs = torch.tensor([(low, high) for high in codes for low in codes], dtype=torch.float16)
        # Made now: a copy to the device would synchronise inside a call, or break a graph capture.
        self._pairs = pairs.view(torch.int32).flatten().to(device)

        self._library = torch.library.Library("aten", "IMPL")
        key = device.type.upper()
        emulations: dict[str, Callable[..., Tensor]] = {"_scaled_mm": self._multiply}
        if hasattr(torch.ops.aten, "_scaled_mm_v2"):  # from torch 2.10
            emulations["_scaled_mm_v2"] = self._by_recipe
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns of any kernel that is replaced
            for operator, emulation in emulations.items():
                for name in (operator, f"{operator}.out"):
                    has_one = torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key)
                    original = torch.library.get_kernel(f"aten::{name}", key) if has_one else None
                    self._library.impl(name, self._kernel(original, emulation), key, with_keyset=True)

    def close(self) -> None:
        self._library._destroy()

    def _kernel(self, original: Any, emulation: Callable[..., Tensor]) -> Callable[..., Any]:
        def kernel(keys: Any, a: Tensor, b: Tensor, *args: Any, **kwargs: Any) -> Any:
            if torch.float4_e2m1fn_x2 not in (a.dtype, b.dtype):
                _require(
                    original is not None, f"this torch has no kernel for {a.dtype} on the {a.device.type}"
                )
                return original.call_boxed(keys, a, b, *args, **kwargs)
            return emulation(a, b, *args, **kwargs)

        return kernel

    def _by_recipe(
        self,
        a: Tensor,
        b: Tensor,
        scales_a: list[Tensor],
        recipe_a: list[int],
        swizzle_a: list[int],
        scales_b: list[Tensor],
        recipe_b: list[int],
        swizzle_b: list[int],
        bias: Tensor | None,
        out_dtype: torch.dtype | None,
        contraction_dim: Sequence[int] = (),
        use_fast_accum: bool = False,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        """Emulate `F.scaled_mm`, with a scale for each 16 elements and perhaps one for each operand."""
        recipes = [_BLOCKS_OF_16], [_BLOCKS_OF_16, _WHOLE_TENSOR]
        _require(
            recipe_a == recipe_b and recipe_a in recipes,
            "FP4 takes BlockWise1x16 scales, alone or with TensorWise",
        )
        _require(len(scales_a) == len(scales_b) == len(recipe_a), "each recipe needs its scale")
        _require(swizzle_a[:1] == swizzle_b[:1] == [_SWIZZLED], "the block scales must be SWIZZLE_32_4_4")
        _require([*contraction_dim] in ([], [1, 0], [-1, -2]), "contraction_dim must be the usual one")
        factor = (scales_a[1] * scales_b[1]).reshape(()) if len(scales_a) == 2 else None
        return self._multiply(a, b, scales_a[0], scales_b[0], bias, None, out_dtype, out=out, factor=factor)

    def _multiply(
        self,
        a: Tensor,
        b: Tensor,
        scale_a: Tensor,
        scale_b: Tensor,
        bias: Tensor | None = None,
        scale_result: Tensor | None = None,
        out_dtype: torch.dtype | None = None,
        use_fast_accum: bool = False,
        *,
        out: Tensor | None = None,
        factor: Tensor | None = None,
    ) -> Tensor:
        self._on_use()
        dtype = out_dtype or (a.dtype if out is None else out.dtype)
        _check_operands(a, b, scale_a, scale_b)
        _check_result(b.shape[1], dtype, bias, out)
        left = self._decode(a, scale_a)
        right = self._decode(b.T, scale_b).T
        with torch.autocast(a.device.type, enabled=False):
            # Either way the sums are fp32, as they are on Blackwell.
            if a.is_cuda:
                sums = torch.mm(left, right, out_dtype=torch.float32)
            else:
                sums = left.float() @ right.float()
        if factor is not None:
            sums *= factor
        if bias is not None:
            sums += bias.flatten()
        return sums.to(dtype) if out is None else out.resize_(sums.shape).copy_(sums)

    def _decode(self, packed: Tensor, blocked: Tensor) -> Tensor:
        """Unpack and scale an FP4 matrix to [R, K] in fp16, which holds every scaled element exactly."""
        rows = packed.shape[0]
        columns = packed.shape[1] // 8
        tiles = blocked.view(-1, _round_up(columns, 4) // 4, 32, 4, 4).half()
        scales = tiles.transpose(1, 3).reshape(_round_up(rows, 128), -1)[:rows, :columns]
        words = self._pairs.index_select(0, packed.view(torch.uint8).flatten().int())
        return words.view(torch.float16).view(rows, columns, 16).mul_(scales.unsqueeze(2)).view(rows, -1)


def _round_up(size: int, step: int) -> int:
    return size + -size % step


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise RuntimeError(f"torch._scaled_mm (emulated): {problem}")


def _check_operands(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> None:
    _require(a.device == b.device == scale_a.device == scale_b.device, "all tensors must be on one device")
    _require(a.dtype == b.dtype, f"both matrices must be FP4, not {a.dtype} and {b.dtype}")
    _require(a.dim() == b.dim() == 2, "both operands must be matrices")
    shapes = f"{list(a.shape)} and {list(b.shape)}"
    _require(a.shape[1] == b.shape[0], f"shapes {shapes} cannot be multiplied")
    _require(b.shape[0] % 16 == b.shape[1] % 16 == 0, f"K/2 and N must divide by 16; the shapes are {shapes}")
    _require(a.stride(1) == b.stride(0) == 1, "mat1 must be row-major and mat2 column-major")
    for name, scale, rows in (("scale_a", scale_a, a.shape[0]), ("scale_b", scale_b, b.shape[1])):
        count = _round_up(rows, 128) * _round_up(a.shape[1] // 8, 4)
        _require(scale.dtype == torch.float8_e4m3fn, f"{name} must be float8_e4m3fn, not {scale.dtype}")
        _require(scale.numel() == count, f"{name} must hold {count} blocked scales, not {scale.numel()}")
        _require(scale.is_contiguous(), f"{name} must be contiguous")


def _check_result(n: int, dtype: torch.dtype, bias: Tensor | None, out: Tensor | None) -> None:
    _require(dtype in _OUTPUT_DTYPES, f"the output must be float16, bfloat16 or float32, not {dtype}")
    _require(out is None or out.dtype == dtype, "out_dtype must match the dtype of out")
    if bias is not None:
        _require(dtype != torch.float32, "a bias is not supported with a float32 output")
        _require(bias.dtype == dtype, f"the bias must be {dtype}, like the output")
        _require(bias.numel() == n, f"the bias must have {n} elements, not {bias.numel()}")
