"""The examples of clipping and of bounded noise, on the data that they are meant for."""

import numpy as np
import pytest

import qsmith as qs
from benchmarks.subjects import example
from shared_data import shared_log


@pytest.mark.xdist_group("tank")
def test_tsqn_predicts_the_overflowing_tank_better_than_rls():
    tank = example("tank")
    first, second = (tank["read_tanks"](shared_log("tanks.csv"), part) for part in ("Est", "Val"))
    thetas = (
        tank["tank"].run(first)["theta"][-1],
        qs.RLS(tank["PHI"], tank["LEVEL"], bound=20).run(first)["theta"][-1],
    )
    tsqn, rls = (np.std(np.minimum(second["phi"] @ theta, 10) - second["y"]) for theta in thetas)
    assert tsqn < rls < 0.3 * second["y"].std()
    # RLS overshoots its bound at first, which must leave no trace.
    np.testing.assert_allclose(thetas[1], np.linalg.lstsq(first["phi"], first["y"])[0], atol=0.02)


@pytest.mark.xdist_group("resistance")
@pytest.mark.parametrize("amps", [-4.9, 4.5])
def test_the_voltage_may_move_after_a_long_time_at_one_current(amps):
    """A covariance that stalls short of its end turns that move into a change of resistance."""
    volts = np.repeat([3.6, 3.8], [25_000, 8000])
    data = {"phi": np.tile([1, amps], (len(volts), 1)), "y": volts}
    report = qs.check(example("resistance")["resistance"], data)
    assert report.passed and not report.runs[0].ill_conditioned


@pytest.mark.xdist_group("resistance")
def test_skipping_a_clipped_current_finds_the_resistance():
    random = np.random.default_rng(0)
    amps = random.normal(0, 6, 3000)
    volts = 3.7 - 0.04 * amps + random.normal(0, 0.002, 3000)
    phi = np.column_stack([np.ones(3000), amps.clip(-5, 5)])
    found = example("resistance")["resistance"].run({"phi": phi, "y": volts.clip(2.5, 4.5)})
    np.testing.assert_allclose(found["theta"][-1], [3.7, -0.04], atol=3e-4)
    assert np.linalg.lstsq(phi, volts)[0][1] < -0.05


@pytest.mark.xdist_group("bounds")
def test_the_silverbox_s_bounds_hug_the_exact_set():
    bounds = example("bounds")
    data = bounds["read_circuit"](shared_log("silverbox.csv"))
    found, (lo, hi) = bounds["bounds"].run(data), qs.FeasibleSet.of(bounds["bounds"], data).box()
    assert (found["lower"][-1] <= lo).all() and (hi <= found["upper"][-1]).all()
    assert ((found["upper"][-1] - found["lower"][-1]) < 1.5 * (hi - lo)).all()
    assert not found.flags.any()


@pytest.mark.xdist_group("rls")
def test_one_regressor_may_creep_while_the_rest_stand_still():
    """The covariance then has entries that cancel, where a rough product is not enough."""
    rls = example("rls")
    counts = np.tile([24204.0, 11330, 20731, 32371, -32122], (17_000, 1))
    counts[500:, 0] -= np.rint(np.linspace(0, 38, 16_500))
    data = {"phi": counts[:, :4] * rls["COUNT"], "y": counts[:, 4] * rls["COUNT"]}
    report = qs.check(rls["rls"], data)
    assert report.passed and not report.runs[0].ill_conditioned
