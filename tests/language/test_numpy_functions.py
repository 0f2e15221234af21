"""Each NumPy function in the language gives what NumPy itself gives."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spec_tools import samples

import qsmith as qs

TOLERANCE = 2e-3
INPUTS = {
    "x": qs.Signal(-4, 4, resolution=1 / 8, shape=3),
    "p": qs.Signal(0.5, 4, resolution=1 / 8, shape=3),
    "m": qs.Signal(-1, 1, resolution=1 / 16, shape=(3, 3)),
}
K = np.array([[0.3, -1.2, 0.0], [1.0, 0.7, 2.5]])
DOMINANT = 4 * np.eye(3)

# The expressions of a group share one build.
GROUPS = {
    "arithmetic": {
        "add": lambda x, p, m: np.add(x, p) + 1.5,
        "subtract": lambda x, p, m: 2 - np.subtract(x, p),
        "multiply": lambda x, p, m: np.multiply(x, p) * 0.3,
        "broadcast": lambda x, p, m: m * x + p[:, None],
        "signs": lambda x, p, m: np.negative(x) + np.positive(p),
        "square": lambda x, p, m: np.square(x),
        "cube": lambda x, p, m: x**3,
        "powers": lambda x, p, m: np.power(x, [0, 1, 2]),
        "radians": lambda x, p, m: np.deg2rad(x) + np.radians(p),
        "degrees": lambda x, p, m: np.rad2deg(x) - np.degrees(p),
        "polyval": lambda x, p, m: np.polyval([0.1, -0.5, 2], x[0]),
        "polyval_of_signals": lambda x, p, m: np.polyval(x, 0.5),
        "builtin_sum": lambda x, p, m: sum(x),
    },
    "division": {
        "divide": lambda x, p, m: np.divide(x, p),
        "by_constant": lambda x, p, m: x / 3,
        "by_negative": lambda x, p, m: x[0] / -p[0],
        "reciprocal": lambda x, p, m: np.reciprocal(p),
        "sqrt": lambda x, p, m: np.sqrt(p),
        "hypot": lambda x, p, m: np.hypot(x[0], x[1]),
        "half_power": lambda x, p, m: np.float_power(p[0], 1.5),
        "negative_power": lambda x, p, m: p[1] ** -2,
        "inverse_root": lambda x, p, m: p[2] ** -0.5,
    },
    "selection": {
        "abs": lambda x, p, m: abs(x) + np.abs(x - 1) + np.fabs(x + 1),
        "minimum": lambda x, p, m: np.minimum(x, p) + np.fmin(x, 0.3),
        "maximum": lambda x, p, m: np.maximum(x, p) + np.fmax(x, -0.3),
        "sign": lambda x, p, m: np.sign(x),
        "clip": lambda x, p, m: np.clip(x, -1.1, [1, 2, 3]),
        "clip_by_signals": lambda x, p, m: x.clip(-p, p),
        "clip_one_side": lambda x, p, m: np.clip(x, None, 0.7),
        "clip_a_constant": lambda x, p, m: np.clip(1.0, x, 4),
        "where": lambda x, p, m: np.where(x > p, x, 0.1 * p),
        "where_of_a_number": lambda x, p, m: np.where(x, 1, -1),
        "sort": lambda x, p, m: np.sort(np.append(x, p)),
        "median_odd": lambda x, p, m: np.median(x),
        "median_even": lambda x, p, m: np.median(m[:2, :2]),
        "argmin": lambda x, p, m: np.argmin(x),
        "argmax": lambda x, p, m: m.argmax(),
    },
    "rounding": {
        "floor": lambda x, p, m: np.floor(x),
        "ceil": lambda x, p, m: np.ceil(x),
        "trunc": lambda x, p, m: np.trunc(x),
        "rint": lambda x, p, m: np.rint(x),
        "round": lambda x, p, m: np.round(x),
        "round_to_tenths": lambda x, p, m: np.round(x, 1),
        "builtin_round": lambda x, p, m: round(x[0]),
        "astype_int": lambda x, p, m: x.astype(int),
        "floor_divide": lambda x, p, m: x // 1.5,
        "remainder": lambda x, p, m: x % 1.5,
        "wrap": lambda x, p, m: (100 * x + 180) % 360 - 180,
    },
    "whole_division": {
        "quotient": lambda x, p, m: x // p,
        "remainder": lambda x, p, m: x % p,
    },
    "logic": {
        "less": lambda x, p, m: x < p,
        "less_equal": lambda x, p, m: x <= 1,
        "greater": lambda x, p, m: x > 1,
        "greater_equal": lambda x, p, m: x >= p,
        "equal": lambda x, p, m: x == p,
        "not_equal": lambda x, p, m: x != 0.5,
        "operators": lambda x, p, m: ((x > 0) & (p > 2) | ~(x < 3)) ^ (m[0] > 0),
        "logical_and": lambda x, p, m: np.logical_and(x, p > 2),
        "logical_or": lambda x, p, m: np.logical_or(x > 0, np.logical_not(p > 2)),
        "logical_xor": lambda x, p, m: np.logical_xor(x > 0, p > 2),
        "bool_sum_and_product": lambda x, p, m: (x > 0) + (p > 2) * (x < -1),
        "bool_as_number": lambda x, p, m: (x > 0) * p + (p > 2).astype(float),
        "all": lambda x, p, m: np.all(x < p),
        "any": lambda x, p, m: (m > 0.5).any(axis=0),
        "count_nonzero": lambda x, p, m: np.count_nonzero(m > 0),
    },
    "reductions": {
        "sum": lambda x, p, m: np.sum(m),
        "sum_axis": lambda x, p, m: m.sum(axis=0),
        "sum_keepdims": lambda x, p, m: np.sum(m, -1, keepdims=True),
        "sum_of_nothing": lambda x, p, m: np.sum(x[:0]) + x[0],
        "prod": lambda x, p, m: np.prod(x),
        "min": lambda x, p, m: np.min(m, axis=1) + np.amin(x),
        "max": lambda x, p, m: m.max() + np.amax(x),
        "ptp": lambda x, p, m: np.ptp(x),
        "mean": lambda x, p, m: m.mean(0),
        "var": lambda x, p, m: np.var(x, ddof=1),
        "std": lambda x, p, m: np.std(m),
        "trace": lambda x, p, m: np.trace(m),
        "cumsum": lambda x, p, m: np.cumsum(x),
        "cumsum_axis": lambda x, p, m: m.cumsum(axis=1),
        "diff": lambda x, p, m: np.diff(x),
        "second_diff": lambda x, p, m: np.diff(m, 2, axis=0),
    },
    "joining": {
        "array": lambda x, p, m: np.array([x[0], 1.5, p[1]]),
        "nested_array": lambda x, p, m: np.array([[1, x[0]], [p[0], 0]]) @ x[:2],
        "clipped_array": lambda x, p, m: np.clip(np.asarray([x[0], p[0]]), -1, 1),
        "concatenate": lambda x, p, m: np.concatenate([[x[0]], p, [2.0]]),
        "stack": lambda x, p, m: np.stack([x, p], axis=1),
        "hstack": lambda x, p, m: np.hstack([x, 1.0, p[0]]),
        "vstack": lambda x, p, m: np.vstack([m, x]),
        "column_stack": lambda x, p, m: np.column_stack([x, p]),
        "block": lambda x, p, m: np.block([[m[:2, :2], np.zeros((2, 1))], [x]]),
        "append": lambda x, p, m: np.append(x[1:], p[0]),
        "insert": lambda x, p, m: np.insert(x, 1, p[0]),
        "delete": lambda x, p, m: np.delete(x, 1),
        "diag_of_vector": lambda x, p, m: np.diag(x),
        "diag_of_matrix": lambda x, p, m: np.diag(m, 1),
        "triangles": lambda x, p, m: np.triu(m, 1) - np.tril(m),
        "like": lambda x, p, m: np.zeros_like(x) + np.ones_like(x) + np.full_like(x, p[0]),
        "sizes": lambda x, p, m: np.copy(x) * np.size(m) + np.ndim(m) + np.shape(m)[0] + len(x),
    },
    "rearranging": {
        "indexing": lambda x, p, m: m[::-1, 1] + x[[2, 0, 0]] + m[-1, -1],
        "constant_mask": lambda x, p, m: x[np.array([True, False, True])],
        "reshape": lambda x, p, m: np.reshape(m[:2], (3, 2)),
        "ravel": lambda x, p, m: np.ravel(m.T) - 2 * m.flatten(),
        "transpose": lambda x, p, m: np.transpose(m[:2]) + np.swapaxes(m[1:], 0, 1),
        "moveaxis": lambda x, p, m: np.moveaxis(np.expand_dims(m[:2], 0), 0, -1),
        "squeeze": lambda x, p, m: np.squeeze(m[:1]),
        "atleast": lambda x, p, m: np.atleast_2d(x) + np.atleast_1d(p[0]),
        "flip": lambda x, p, m: np.flip(m) + 2 * np.flipud(m) + 4 * np.fliplr(m),
        "roll": lambda x, p, m: np.roll(m, 1, axis=1) + np.roll(x, -1),
        "tile": lambda x, p, m: np.tile(x, 2) - np.repeat(p, 2),
        "broadcast_to": lambda x, p, m: np.broadcast_to(x, (2, 3)),
        "diagonal": lambda x, p, m: np.diagonal(m),
        "take": lambda x, p, m: np.take(x, [2, 1]),
    },
    "products": {
        "constant_matrix": lambda x, p, m: K @ x,
        "vector_matrix": lambda x, p, m: x @ K.T,
        "vector_vector": lambda x, p, m: x @ p,
        "matrix_matrix": lambda x, p, m: np.matmul(m, m.T),
        "quadratic_form": lambda x, p, m: x @ m @ x,
        "dot": lambda x, p, m: np.dot(m, x) + x.dot(p) + np.dot(2, p),
        "dot_method_of_constant": lambda x, p, m: K.dot(x),
        "inner": lambda x, p, m: np.inner(x, p) + np.vdot(m, m),
        "outer": lambda x, p, m: np.outer(x, p[:2]),
        "cross": lambda x, p, m: np.cross(x, p),
    },
    "solves": {
        "norm": lambda x, p, m: np.linalg.norm(x),
        "norm_1": lambda x, p, m: np.linalg.norm(x, 1),
        "norm_inf": lambda x, p, m: np.linalg.norm(x, np.inf),
        "norm_axis": lambda x, p, m: np.linalg.norm(m, axis=0),
        "solve_constant": lambda x, p, m: np.linalg.solve(DOMINANT + 1, x),
        "solve_1": lambda x, p, m: np.linalg.solve(p[:1, None], x[:1]),
        "solve_2": lambda x, p, m: np.linalg.solve((m + DOMINANT)[:2, :2], x[:2]),
        "solve_with_pivoting": lambda x, p, m: np.linalg.solve(m + DOMINANT[::-1], x),
        "inv": lambda x, p, m: np.linalg.inv((m + DOMINANT)[1:, 1:]),
    },
}


def estimator_of(expressions):
    @qs.estimator(inputs=INPUTS, tolerance=dict.fromkeys(expressions, TOLERANCE))
    def functions(s, x, p, m):
        return {name: expression(x, p, m) for name, expression in expressions.items()}

    return functions


@functools.cache
def results(group):
    estimator = estimator_of(GROUPS[group])
    data = samples(estimator, 150)
    return data, estimator.run(data, on="reference"), estimator.run(data, on="host")


@pytest.mark.parametrize(("group", "name"), [(g, name) for g in GROUPS for name in GROUPS[g]])
def test_function_matches_numpy(group, name):
    data, reference, host = results(group)
    expected = np.array([GROUPS[group][name](*row) for row in zip(*data.values(), strict=True)])
    assert host[name].shape == reference[name].shape == expected.shape
    assert_allclose(reference[name], expected.astype(float), rtol=0, atol=1e-9)
    assert_allclose(host[name], expected.astype(float), rtol=0, atol=TOLERANCE)
    assert (host.flag_counts(), reference.flag_counts()) == ({}, {})
