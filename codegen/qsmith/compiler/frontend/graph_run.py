"""One step of an array graph, computed in float64."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qsmith.compiler.ir.array_graph import ArrayGraph, ArrayNode, Form, Region
from qsmith.language.backend import Primitive
from qsmith.language.eager import Eager, Marked

JITTER = 1e-8  # far above float64's rounding, and far below any difference that matters
_ROUNDED = (Primitive.ADD, Primitive.MULTIPLY, Primitive.DIVIDE, Primitive.SQRT)


class GraphRun:
    def __init__(
        self,
        graph: ArrayGraph,
        inputs: Mapping[tuple[Form, str], Any],
        states: Sequence[Any],
        jitter: np.random.Generator | None = None,
    ) -> None:
        """With `jitter`, each result that is not exact is moved a little, at random."""
        self._eager, self._inputs, self._jitter = Eager(), inputs, jitter
        self._values: dict[ArrayNode, Any] = {}
        self.work = 0  # the operations that ran
        with np.errstate(all="ignore"):
            results = self._region(graph.body, [self._signal(state) for state in states])
        self.results = [self._eager.use(result) for result in results or ()]
        self.flags = self._eager.flags

    def _signal(self, array: Any) -> Marked:
        payload: Marked = self._eager.signal(array).payload
        return payload

    def _value(self, node: ArrayNode) -> Any:
        if node not in self._values and node.op is Form.CONSTANT:
            self._values[node] = self._eager.constant(node.detail)
        return self._values[node]

    def _region(self, region: Region, given: Sequence[Marked]) -> list[Marked] | None:
        """Run a region, and give its results, or None if it leaves its loop."""
        self._values.update(zip(region.parameters, given, strict=True))
        self.work += len(region.nodes)
        for node in region.nodes:
            args = [self._value(arg) for arg in node.args]
            if node.op is Form.BREAK and self._eager.use(args[0]):
                return None
            if node.op not in (Form.PARAMETER, Form.BREAK):
                self._values[node] = self._computed(node, args)
        return [self._value(node) for node in region.results]

    def _computed(self, node: ArrayNode, args: list[Any]) -> Any:
        eager, detail = self._eager, node.detail
        match node.op:
            case Primitive():
                return self._jittered(node, args, eager.apply(node.op, *args))
            case Form.INPUT | Form.VALID:
                return self._signal(self._inputs[node.op, detail])
            case Form.CURVE:
                return self._jittered(node, args, eager.curve(detail, args[0]))
            case Form.INTEGER:
                return eager.integer(detail[0], np.dtype(detail[1]), *args)
            case Form.GATHER:
                return eager.gather(args, detail)
            case Form.REDUCE:
                return eager.reduce(detail, self._jittered(node, args, args[0]))
            case Form.TAKE:
                return eager.take(args[0], detail, args[1])
            case Form.PUT:
                return eager.put(args[0], detail, args[1], args[2])
            case Form.LIMIT:
                return eager.limit(args[0], args[1], args[2], detail)
            case Form.FLAG:
                return eager.flag(args[0], detail)
            case Form.WHEN:
                return self._region(node.regions[0 if eager.use(args[0]) else 1], ())
            case Form.LOOP:
                return self._loop(node, args)
            case Form.RESULT:
                return args[0][detail]
        assert node.op is Form.PRESENT
        return args[0]

    def _loop(self, node: ArrayNode, carry: list[Marked]) -> list[Marked]:
        for index in range(node.detail):
            after = self._region(node.regions[0], [self._signal(float(index)), *carry])
            if after is None:
                break
            carry = after
        return carry

    def _jittered(self, node: ArrayNode, args: list[Marked], result: Marked) -> Marked:
        if self._jitter is None:
            return result
        numbers, noise = result.numbers, self._jitter.uniform(-JITTER, JITTER, result.shape)
        operands = np.array([arg.numbers for arg in args], float)
        is_whole, size = (operands % 1 == 0).all(0), abs(operands).sum(0)
        if node.op is Primitive.EQUAL:
            is_near = (abs(operands[0] - operands[1]) < 8 * JITTER * size) & (noise > 0)
            return replace(result, numbers=np.where(is_whole, numbers, is_near))
        if result.is_bool or (isinstance(node.op, Primitive) and node.op not in _ROUNDED):
            return result
        is_exact = is_whole & (numbers % 1 == 0) & (abs(numbers) < 2**53)
        moved = numbers + noise * (size if node.op is Primitive.ADD else abs(numbers))
        return replace(result, numbers=np.where(is_exact, numbers, moved))
