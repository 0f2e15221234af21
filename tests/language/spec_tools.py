"""Hold the reference and the C to values that a test worked out for itself."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal


def samples(estimator, steps=60, seed=0):
    """Random inputs that fall on whole counts, so that quantising changes nothing."""
    random = np.random.default_rng(seed)
    return {
        name: s.values(random.integers(s.count_lo, s.count_hi + 1, (steps, *s.shape)))
        for name, s in estimator.inputs.items()
    }


def assert_gives(estimator, data, expected, within=1e-3, flags=0):
    """The reference gives `expected`, the C comes `within` it, and both raise just `flags`."""
    for on, tolerance in (("reference", 1e-9), ("host", within)):
        result = estimator.run(data, on=on)
        assert set(result) == set(expected)
        for name, values in expected.items():
            wanted, where = np.asarray(values, float), f"{name} on {on}"
            assert result[name].shape == wanted.shape, where
            assert_allclose(result[name], wanted, rtol=0, atol=tolerance, err_msg=where)
        assert_array_equal(result.flags, flags, err_msg=f"flags on {on}")


def within(tolerance, names):
    return dict.fromkeys(names.split(), tolerance)


def delayed(x, steps):
    return np.concatenate([np.zeros((steps, *x.shape[1:])), x[: len(x) - steps]])


def low_pass(x, share):
    y, found = 0.0, []
    for sample in x:
        y = y + share * (sample - y)
        found.append(y)
    return np.array(found)
