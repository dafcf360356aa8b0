"""Jumping ahead in the Mersenne Twister, from which torch draws its random numbers on the CPU.

The Twister's words obey a linear recurrence over GF(2). So the block of words that lies `n` further on is a
sum of blocks that lie close by: those named by the terms of t**n, modulo the recurrence's polynomial. See
Haramoto and others, "Efficient jump ahead for F2-linear random number generators", 2008.

A polynomial is kept as an integer, with one bit for each term.
"""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# MT19937's parameters. Its state is one block of words.
BLOCK_WORDS = 624
_MIDDLE_WORD = 397
_TWIST = 0x9908B0DF
_DEGREE = 19937
# As many as stay in the processor's cache while they are summed.
_BLOCKS_AT_ONCE = 48


def jumped(block: NDArray[np.uint32], doublings: int) -> NDArray[np.uint32]:
    """The block that comes 2**doublings blocks after this one.

    The lower bits of its first word may be wrong. They have been drawn already, and no later word needs them.
    """
    nearby = sliding_window_view(_continued(block), BLOCK_WORDS)
    exponents = np.array(_exponents(_jump_polynomial(doublings)))
    result = np.zeros_like(block)
    for start in range(0, len(exponents), _BLOCKS_AT_ONCE):
        result ^= np.bitwise_xor.reduce(nearby[exponents[start : start + _BLOCKS_AT_ONCE]])
    return result


def _continued(block: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """A block, and as many of those that follow it as a jump needs."""
    twister = np.random.MT19937(0)
    twister.state = {"bit_generator": "MT19937", "state": {"key": block, "pos": BLOCK_WORDS}}
    blocks = [block]
    for _ in range(_DEGREE // BLOCK_WORDS + 1):
        twister.random_raw(BLOCK_WORDS)
        blocks.append(twister.state["state"]["key"])
    return np.concatenate(blocks)


@functools.cache
def _jump_polynomial(doublings: int) -> int:
    if doublings == 0:
        return 1 << BLOCK_WORDS
    # Over GF(2), squaring only spreads the terms apart.
    square = int("0".join(f"{_jump_polynomial(doublings - 1):b}"), 2)
    return _reduced(square)


def _reduced(polynomial: int) -> int:
    """The remainder of a polynomial, divided by that of the recurrence."""
    while polynomial.bit_length() > _DEGREE:
        # The top few hundred terms, whose multiple of the divisor does not reach back up to them.
        shift = max(0, polynomial.bit_length() - _DEGREE - BLOCK_WORDS + 1)
        top = polynomial >> (_DEGREE + shift)
        multiple = 0
        for exponent in _exponents(_recurrence()):
            multiple ^= top << exponent
        polynomial ^= multiple << shift
    return polynomial


@functools.cache
def _recurrence() -> int:
    """The Twister's characteristic polynomial, by Horner's rule over the bits of its twist."""
    polynomial = 1
    for bit in range(32):
        lag = 0 if bit == 31 else 1  # a twist takes one word's top bit, and the next word's other bits
        polynomial = (polynomial << (BLOCK_WORDS - lag)) ^ (polynomial << (_MIDDLE_WORD - lag))
        polynomial ^= (_TWIST >> bit) & 1
    return polynomial


@functools.cache
def _exponents(polynomial: int) -> list[int]:
    return [exponent for exponent, digit in enumerate(reversed(f"{polynomial:b}")) if digit == "1"]
