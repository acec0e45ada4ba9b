"""Read Python written as text, such as `dict(net_arch=[64], activation_fn=nn.ReLU)`, unrun."""

import ast
import re
from typing import Any


class DottedName(str):
    """A name such as `nn.ReLU`, as opposed to text in quotes."""


def read_literal(text: str) -> Any:
    """Numbers, text, lists, mappings and names. Anything else raises a ValueError."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{text!r:.80} is not valid Python") from None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values) if all(isinstance(k, ast.Constant) for k in keys):
            return {_value(k): _value(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=pairs) if all(
            pair.arg for pair in pairs
        ):
            return {pair.arg: _value(pair.value) for pair in pairs}
        case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(node)):
            return DottedName(name)
    raise ValueError(
        f"`{ast.unparse(node):.80}` would have to be run. Write only numbers, text, lists, "
        "`dict(key=value)` and names of classes"
    )
