"""Draws a variant's values from its seed, and fills them into a scenario's `${...}` expressions."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from canonical.model import Canonical
from referee.core.hashing import derive_seed

_EXPRESSION = re.compile(r"\$\{([^{}]{1,200})\}")
_OPERATORS: dict[type[ast.AST], Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_LARGEST = 10**30


class Draw(Canonical):
    """One of a list, or a number on a grid."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    one_of: list[str] | None = Field(default=None, min_length=1)
    between: tuple[Decimal, Decimal] | None = None
    step: Decimal = Field(default=Decimal(1), gt=0)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.one_of is None) == (self.between is None):
            raise ValueError("give either `one_of` or `between`")
        if self.between and self.between[0] > self.between[1]:
            raise ValueError("`between` goes from low to high")
        return self


class SeededDraws:
    """Each draw is a hash of the seed and its label: the same on every Python, and in any order."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def number(self, low: int, high: int, *label: object) -> int:
        """Both ends included."""
        return low + derive_seed(self._seed, *label) % (high - low + 1)

    def value(self, name: str, draw: Draw) -> str:
        if draw.one_of:
            return draw.one_of[self.number(0, len(draw.one_of) - 1, "draw", name)]
        assert draw.between
        low, high = draw.between
        return _text(low + draw.step * self.number(0, int((high - low) / draw.step), "draw", name))


class Template:
    """Knows names, decimal arithmetic, `round(x, places)`, `clock(seconds)`, `[a, 'text']` and `sorted`."""

    def __init__(self, values: Mapping[str, str], opens_at: datetime) -> None:
        self._values, self._opens_at = values, opens_at

    def fill(self, data: Any) -> Any:
        """Raises ValueError, naming the expression."""
        if isinstance(data, dict):
            return {key: self.fill(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.fill(item) for item in data]
        return _EXPRESSION.sub(lambda match: self._filled(match[1]), data) if isinstance(data, str) else data

    def _filled(self, source: str) -> str:
        try:
            return self._value(ast.parse(source.strip(), mode="eval").body)
        except KeyError as error:
            raise ValueError(f"${{{source}}}: {error} is neither drawn nor a token") from None
        except (SyntaxError, ArithmeticError, TypeError):
            raise ValueError(
                f"${{{source}}}: expected names, numbers, + - * / **, round, clock or sorted"
            ) from None

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self._values[name]
            case ast.Constant(int() | float() as number):
                return _text(Decimal(repr(number)))
            case ast.Constant(str() as text):
                return text
            case ast.List(parts):
                return "".join(map(self._value, parts))
            case ast.UnaryOp(ast.USub(), operand):
                return _text(-self._number(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _text(_OPERATORS[type(op)](self._number(left), self._number(right)))
            case ast.Call(ast.Name("round"), [number, places], []):
                return _text(round(self._number(number), int(self._number(places))))
            case ast.Call(ast.Name("clock"), [seconds], []):
                return f"{self._opens_at + timedelta(seconds=int(self._number(seconds))):%Y-%m-%dT%H:%M:%SZ}"
            case ast.Call(ast.Name("sorted"), items, []):
                return ", ".join(sorted(map(self._value, items)))
        raise TypeError

    def _number(self, node: ast.expr) -> Decimal:
        return Decimal(self._value(node))


def _text(number: Decimal) -> str:
    if abs(number) > _LARGEST or (number and abs(number) * _LARGEST < 1):
        raise OverflowError
    return f"{number.normalize():f}"
