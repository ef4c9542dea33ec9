"""Writes a program out as Python, for people to read."""

from collections import Counter

from gpureduce._core import TYPE_NAMES
from gpureduce._map.program import Node, nodes_of
from gpureduce._map.promotion import value_of

# How tightly each kind of operator binds, in Python's order.
_COMPARE, _OR, _XOR, _AND, _SHIFT, _SUM, _PRODUCT, _PREFIX, _POWER, _ATOM = range(10)
_INFIXES = {
    "less": ("<", _COMPARE),
    "less_equal": ("<=", _COMPARE),
    "greater": (">", _COMPARE),
    "greater_equal": (">=", _COMPARE),
    "equal": ("==", _COMPARE),
    "not_equal": ("!=", _COMPARE),
    "bitwise_or": ("|", _OR),
    "bitwise_xor": ("^", _XOR),
    "bitwise_and": ("&", _AND),
    "left_shift": ("<<", _SHIFT),
    "right_shift": (">>", _SHIFT),
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
    "floor_divide": ("//", _PRODUCT),
    "remainder": ("%", _PRODUCT),
    "power": ("**", _POWER),
}
_PREFIXES = {"negative": "-", "invert": "~"}


def _within(binding: int, operand: tuple[str, int]) -> str:
    text, of_operand = operand
    return text if of_operand >= binding else f"({text})"


def _written(node: Node, operands: list[tuple[str, int]]) -> tuple[str, int]:
    """Return the text of a node, and how tightly it binds."""
    name = node.name
    if name == "source":
        return f"x{node.a}", _ATOM
    if name == "constant":
        text = str(value_of(node.bits, node.code))
        return text, _PREFIX if text.startswith("-") else _ATOM
    if name == "square":
        return f"{_within(_ATOM, operands[0])} ** 2", _POWER
    if name in _PREFIXES:
        return _PREFIXES[name] + _within(_PREFIX, operands[0]), _PREFIX
    if name in _INFIXES:
        symbol, binding = _INFIXES[name]
        left = _within(binding + (binding in (_COMPARE, _POWER)), operands[0])
        return f"{left} {symbol} {_within(binding + 1, operands[1])}", binding
    function = {"cast": TYPE_NAMES[node.code], "absolute": "abs"}.get(name, name)
    return f"{function}({', '.join(text for text, _ in operands)})", _ATOM


def formula_of(program: bytes) -> str:
    """The arrays are x0, x1 and so on. A part that is used again gets a name, to keep it short."""
    nodes = list(nodes_of(program))
    uses = Counter(operand for node in nodes for operand in node.operands)
    written: list[tuple[str, int]] = []
    named: list[str] = []
    for index, node in enumerate(nodes):
        text, binding = _written(node, [written[operand] for operand in node.operands])
        if node.operands and uses[index] > 1:
            named.append(f"t{len(named)} = {text}")
            text, binding = f"t{len(named) - 1}", _ATOM
        written.append((text, binding))
    return "; ".join([*named, written[-1][0]])
