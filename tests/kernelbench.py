"""Small problems and entries in KernelBench's format."""

import textwrap

PROBLEM = '''import torch
import torch.nn as nn

class Model(nn.Module):
    """A product, and then a little more."""
    def __init__(self, width):
        super().__init__()
        self.linear = nn.Linear(width, width)

    def forward(self, x, rows, scale):
        return {forward}

rows_count = 48
width = 64

def get_inputs():
    return [torch.rand(rows_count, width), torch.randint(0, rows_count, (rows_count,)), 3.0]

def get_init_inputs():
    return [width]
'''
USUAL = "self.linear(x)[rows] * scale"
RIGHT = "torch.addmm(self.layer.bias, x, self.layer.weight.T)[rows] * scale"


def write_problem(folder, name="7_Product", forward=USUAL):
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder / f"{name}.py").write_text(PROBLEM.format(forward=forward))
    return file


def model_new(body="return right()", top="", before=""):
    """An entry that imports nothing, as the problem's globals are there. `right()` gives the answer."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), " " * 8)
    return f"""{textwrap.dedent(top).strip()}
class ModelNew(nn.Module):
    def __init__(self, size):
        super().__init__()
        {before}
        self.layer = nn.Linear(size, width)

    def forward(self, x, rows, scale):
        right = lambda: {RIGHT}
{body}
"""


def plain_problem(forward, inputs="torch.rand(32, 256)", layer="None"):
    """A problem whose `forward` is one expression of `x`, `y` and `self.layer`."""
    return f"""import torch
import torch.nn as nn
import torch.nn.functional as F

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x, y=None):
        return {forward}

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return []
"""


def plain_entry(forward, top=""):
    """An entry for a `plain_problem`."""
    return f"{top}\nclass ModelNew(Model):\n    def forward(self, x, y=None):\n        return {forward}\n"
