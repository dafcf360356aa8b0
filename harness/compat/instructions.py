"""Finding instructions in PTX text, and putting others in their place."""

import re
from collections.abc import Callable
from dataclasses import dataclass

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:\\.|[^"\\\n])*")', re.DOTALL)
_OPERAND = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\][^,]*|[^,\s][^,]*")


@dataclass(frozen=True)
class Instruction:
    """One PTX instruction, such as `@p ld.global.b32 r, [a]`."""

    guard: str
    name: str
    modifiers: list[str]
    operands: list[str]
    offset: int  # in the text

    def opcode(self, without: str = "") -> str:
        """The name and the modifiers, less those that match the pattern `without`."""
        return ".".join([self.name, *(m for m in self.modifiers if not re.fullmatch(without, m))])


def without_comments(ptx: str) -> str:
    """Drop the comments, and keep the line numbers."""
    return _COMMENT_OR_STRING.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), ptx)


def rewrite(code: str, names: str, steps_for: Callable[[Instruction], list[str] | None]) -> str:
    """Replace each instruction whose name matches `names` by its steps, if any, on the same line."""

    def replace(found: re.Match[str]) -> str:
        if not found[0].endswith(";"):
            return found[0]
        name, *modifiers = "".join(found["opcode"].split()).split(".")
        operands = [" ".join(operand.split()) for operand in _OPERAND.findall(found["operands"])]
        guard = " ".join((found["guard"] or "").split())
        steps = steps_for(Instruction(guard, name, modifiers, operands, found.start()))
        if steps is None:
            return found[0]
        return block(steps) + "\n" * found[0].count("\n")

    opcode = rf"(?<![\w%$.])(?P<opcode>(?:{names})(?:\s*\.[\w:]+)+)"
    pattern = rf"(?P<guard>@\s*!?\s*[\w%$]+\s+)?{opcode}(?P<operands>[^;]*);?"
    return re.sub(pattern, replace, code)


def block(steps: list[str]) -> str:
    """Join steps in a scope of their own, on one line. A step may be a label, or such a scope."""
    statements = [step if step.endswith((":", "; }")) else f"{step};" for step in steps]
    return " ".join(["{", *statements, "}"])


def elements_of(vector: str) -> list[str]:
    """The elements of an operand such as `{a, b}`."""
    return [element.strip() for element in vector.strip("{} ").split(",")]
