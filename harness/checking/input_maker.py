"""The inputs of a run's cases, from the task's generator and the run's secret seed."""

import functools
import hashlib
import json
from contextlib import nullcontext, suppress
from typing import Any

import torch

from harness.checking.draws import ChangedDraws, DrawRules, Values
from harness.checking.mismatch import CaseName
from harness.checking.seeds import Seed, differ_in_scale, secret_seeding
from harness.checking.task_functions import BrokenTask, TaskFunctions
from harness.common.files import replace
from harness.common.phases import phase
from harness.formats import fingerprint
from harness.formats.slow_draws import OF_INPUTS, drawing_in_pieces
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure
from harness.transport.inputs import Inputs

_SMALL_SEEDS = 4096
_needs_small_seeds: dict[tuple[str, str, str], bool] = {}


class InputMaker:
    """Gives each case a seed of its own, which tells an entry nothing of any other case's."""

    def __init__(self, functions: TaskFunctions, run_seed: int) -> None:
        self._functions = functions
        self._task = functions.task
        self._key = hashlib.sha256(str(run_seed).encode()).digest()

    @phase("inputs")
    def make(self, name: CaseName, rules: DrawRules) -> Inputs:
        """Make a case's inputs. The `rules` apply if its values are not the task's own."""
        with drawing_in_pieces(OF_INPUTS):
            if name.own_seed is not None:
                return self._functions.generate(name.shape, name.own_seed, name.full_range)
            return self._secret_inputs(name, rules)

    def _secret_inputs(self, name: CaseName, rules: DrawRules) -> Inputs:
        digest = hashlib.blake2b(name.label.encode(), key=self._key, digest_size=8).digest()
        changed_draws = functools.partial(ChangedDraws, name.values, rules, digest)
        generate = functools.partial(
            self._functions.generate,
            name.shape,
            full_range=name.full_range,
            setting=nullcontext if name.values is Values.OWN else changed_draws,
        )
        secret = int.from_bytes(digest, "big") >> (64 - self._task.format.seed_bits)
        own = self._own_seed(name.shape)
        if not self._needs_small_seeds(name.shape):
            return generate(secret)
        with secret_seeding() as taken:
            inputs = generate(Seed(own, secret))
        # If it seeds something unknown to us, only the number itself can make its inputs fresh.
        return inputs if taken else generate(own + secret % max(own, _SMALL_SEEDS))

    def _own_seed(self, shape: Shape) -> int:
        every = [seed for seeds in self._task.seeds.values() for seed in seeds]
        return min(self._task.seeds.get(shape_label(shape)) or every or [1])

    def _needs_small_seeds(self, shape: Shape) -> bool:
        """Whether a huge seed changes what the generator makes.

        One shape is tried for all that differ from it only in their sizes.
        """

        def options_of(shape: Shape) -> list[Any]:
            return [(name, value) for name, value in shape.items() if isinstance(value, str | bool)]

        key = self._functions.code.digest, self._task.generator, repr(options_of(shape))
        if key not in _needs_small_seeds:
            tests = self._task.shapes[self._functions.device.kind].tests
            shape = next((test for test in tests if options_of(test) == options_of(shape)), shape)
            _needs_small_seeds[key] = self._kept_trial(shape)
        return _needs_small_seeds[key]

    def _kept_trial(self, shape: Shape) -> bool:
        """What `_is_spoiled_by_huge_seed` gives, which is kept with the task's validation."""
        functions = self._functions
        seeds = self._own_seed(shape), self._task.format.seed_bits
        setting = [self._task.generator, shape, seeds, functions.device.kind, str(torch.__version__)]
        file = functions.code.validation_folder / f"seeds-{fingerprint.digest(setting)}"
        with suppress(OSError, ValueError, LookupError):
            return bool(json.loads(file.read_bytes())["small"])
        is_spoiled = self._is_spoiled_by_huge_seed(shape)
        with suppress(OSError):
            replace(file, json.dumps({"small": is_spoiled}).encode())
        return is_spoiled

    def _is_spoiled_by_huge_seed(self, shape: Shape) -> bool:
        usual = self._functions.generate(shape, self._own_seed(shape)).tensors
        try:
            huge = self._functions.generate(shape, 2**self._task.format.seed_bits * 3 // 4).tensors
        except BrokenTask:
            raise
        except Failure:  # as when it hands a seed of over 32 bits to NumPy
            return True
        return differ_in_scale(usual, huge)
