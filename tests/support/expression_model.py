"""Random expressions, and what man/weft-filters.7.md says they mean, without weft's code."""

import fnmatch
import operator
from typing import NamedTuple

RANKS = {
    "||": 1, "&&": 2, "==": 3, "!=": 3, "in": 3, "<": 4, "<=": 4, ">": 4, ">=": 4, "|": 5, "^": 6,
    "&": 7, "<<": 8, ">>": 8, "+": 9, "-": 9, "*": 10, "/": 10, "%": 10,
}
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_,
              "|": operator.or_, "^": operator.xor}


class Fields(NamedTuple):
    """The names that an event has, by what they can be used for."""

    integers: list
    floats: list = []
    texts: list = []
    array: str = ""
    enum: str = ""
    labels: dict = {}


class Unsigned(int):
    """The value of a 64-bit unsigned field must be given as one of these."""


class Unavailable(Exception):
    pass


def wrap(value, unsigned):
    value %= 2**64
    return Unsigned(value) if unsigned else value - (value >> 63 << 64)


def integer(chance, names, depth):
    kind = chance.randrange(10 if depth else 4)
    if kind < 2:
        return "name", chance.choice(names.integers * 6 + ["missing"])
    if kind < 4:
        return "number", chance.choice([0, 1, 2, 7, 63, 64, 1000, 2**63 - 1, 2**63, 2**64 - 1])
    if kind == 4 and names.array:
        return "index", integer(chance, names, 0), names.array
    if kind == 5:
        operand = integer(chance, names, depth - 1)
        return "unary", chance.choice("~!" if operand == ("number", 2**64 - 1) else "-~!"), operand
    if kind == 6:
        return condition(chance, names, depth - 1)
    symbol = chance.choice([*ARITHMETIC, "/", "%", "<<", ">>"])
    return "binary", symbol, *(integer(chance, names, depth - 1) for _ in "ab")


def number(chance, names, depth):
    kind = chance.randrange(10)
    floats = [("name", name) for name in names.floats]
    if kind == 0 and floats:
        return chance.choice([*floats, ("number", 0.5)])
    if kind == 1 and depth and floats:
        return "binary", chance.choice("+-*/"), number(chance, names, depth - 1), floats[-1]
    return integer(chance, names, depth)


def condition(chance, names, depth):
    kind = chance.randrange(10 if depth else 6)
    symbol = chance.choice(list(COMPARISONS))
    if kind == 0 and names.texts:
        patterns = ["tea", "te*", "*a*", r"t\*a", r"a\\b", "*", "s", "", "*t", "*e**a*m", "t*t*"]
        texts = [*(("text", name) for name in names.texts), ("string", chance.choice(patterns))]
        if symbol not in ("==", "!=") and "*" in texts[-1][1].replace(r"\*", "")[:-1]:
            symbol = "=="
        return "binary", symbol, *chance.sample(texts, 2)
    if kind == 1 and names.enum:
        label = ("label", *chance.choice(list(names.labels.items())))
        return "binary", symbol, ("name", names.enum), label
    if kind == 2:
        choices = [number(chance, names, 0) for _ in range(chance.randint(1, 3))]
        return "in", number(chance, names, depth), choices
    if kind == 3 and chance.randrange(3) == 0:
        fraction = ("number", chance.choice([0.5, 2.0, 63.5, 2.0**63, 1e30]))
        return "binary", symbol, ("name", chance.choice(names.integers)), fraction
    if kind < 6:
        return "binary", symbol, number(chance, names, depth), number(chance, names, depth)
    if kind == 6:
        return "unary", "!", condition(chance, names, depth - 1)
    sides = [condition(chance, names, depth - 1) for _ in "ab"]
    return "binary", chance.choice(["&&", "||"]), *sides


def render(node, rank=0):
    """With no more brackets than the precedence needs."""
    kind = node[0]
    if kind in ("name", "text", "number"):
        return str(node[1])
    if kind in ("string", "label"):
        return f'"{node[1]}"'
    if kind == "index":
        return f"{node[2]}[{render(node[1])}]"
    if kind == "unary":
        return node[1] + render(node[2], 11)
    own = RANKS["in" if kind == "in" else node[1]]
    if kind == "in":
        text = f"{render(node[1], own)} in ({', '.join(map(render, node[2]))})"
    else:
        text = f"{render(node[2], own)} {node[1]} {render(node[3], own + 1)}"
    return f"({text})" if own < rank else text


def compare_texts(symbol, left, right, fields):
    texts = [fields[node[1]] if node[0] == "text" else node[1] for node in (left, right)]
    for side, node in enumerate((left, right)):
        if node[0] == "string" and symbol in ("==", "!="):
            pattern = node[1].replace(r"\*", "[*]").replace("\\\\", "\\")
            return fnmatch.fnmatchcase(texts[1 - side], pattern) == (symbol == "==")
        if node[0] == "string":
            texts[side] = node[1].replace(r"\*", "*").replace("\\\\", "\\")
    return COMPARISONS[symbol](*texts)


def children(node):
    return [child for item in node[1:] for child in (item if isinstance(item, list) else [item])
            if isinstance(child, tuple)]


def is_constant(node):
    return node[0] not in ("name", "text", "index") and all(map(is_constant, children(node)))


def is_bitwise(node):
    """Whether it has a bitwise operator that is not under a negation."""
    if node[:2] == ("unary", "-"):
        return False
    return (node[0] in ("unary", "binary") and node[1] in ("~", "<<", ">>", "&", "^", "|")
            or any(map(is_bitwise, children(node))))


def compare(symbol, left, right, fields):
    if "text" in (left[0], right[0]):
        return compare_texts(symbol, left, right, fields)
    try:
        a, b = value(left, fields), value(right, fields)
    except Unavailable:
        return False
    if isinstance(a, float) or isinstance(b, float):
        a, b = float(a), float(b)
    elif symbol in ("==", "!="):
        if any(is_constant(node) or is_bitwise(node) for node in (left, right)):
            a, b = a % 2**64, b % 2**64
    elif isinstance(a, Unsigned) or isinstance(b, Unsigned):
        a, b = (side % 2**64 if is_constant(node) and is_bitwise(node) else side
                for side, node in ((a, left), (b, right)))
    return COMPARISONS[symbol](a, b)


def truth(node, fields):
    return compare("!=", node, ("number", 0), fields)


def operate(symbol, a, b):
    if symbol in "/%" and b == 0 or symbol in ("<<", ">>") and not 0 <= b < 64:
        raise Unavailable
    if isinstance(a, float) or isinstance(b, float):
        return ARITHMETIC.get(symbol, operator.truediv)(float(a), float(b))
    if symbol in ("<<", ">>"):
        return wrap(a << b if symbol == "<<" else a % 2**64 >> b, isinstance(a, Unsigned))
    unsigned = isinstance(a, Unsigned) or isinstance(b, Unsigned)
    a, b = wrap(a, unsigned), wrap(b, unsigned)
    if symbol in "/%":
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return wrap(quotient if symbol == "/" else a - quotient * b, unsigned)
    return wrap(ARITHMETIC[symbol](a, b), unsigned)


def value(node, fields):
    kind = node[0]
    if kind == "number":
        return Unsigned(node[1]) if isinstance(node[1], int) and node[1] >= 2**63 else node[1]
    if kind == "label":
        return node[2]
    if kind == "name":
        if node[1] not in fields:
            raise Unavailable
        return fields[node[1]]
    if kind == "index":
        index = value(node[1], fields)
        if not 0 <= index < len(fields[node[2]]):
            raise Unavailable
        return fields[node[2]][index]
    if kind == "in":
        return int(any(compare("==", node[1], choice, fields) for choice in node[2]))
    if kind == "unary" and node[1] == "!":
        return int(not truth(node[2], fields))
    if kind == "unary":
        a = value(node[2], fields)
        return wrap(-a, False) if node[1] == "-" else wrap(~a, isinstance(a, Unsigned))
    _, symbol, left, right = node
    if symbol in ("&&", "||"):
        return int((all if symbol == "&&" else any)(truth(side, fields) for side in (left, right)))
    if symbol in COMPARISONS:
        return int(compare(symbol, left, right, fields))
    return operate(symbol, value(left, fields), value(right, fields))
