"""A glider's variometer: height and climb rate, from a barometer that sometimes misses a reading.

It converts pascals to metres, hands them to a library Tracker, and sends the result by radio.
"""

import qsmith as qs

RATE = 25
SEA_LEVEL = 101_325  # Pa


def height_of(pressure):
    """A parabola that follows the standard atmosphere to within 3 m, up to 1,900 m."""
    drop = (SEA_LEVEL - pressure) / 1000
    return drop * (82.85 + 0.396 * drop)


@qs.estimator(
    # On a step with no reading, the firmware clears `pressure_valid`, and the tracker coasts.
    inputs={"pressure": qs.Signal(80_000, 105_000, resolution=1, unit="Pa", optional=True)},
    state={
        "track": qs.Tracker(
            qs.Signal(-400, 2000, resolution=0.01, unit="m", optional=True),
            order=1,
            rate=RATE,
            noise=0.5,
            lipschitz=2,
        )
    },
    # The radio packet has these scales, so regenerating must never change them.
    outputs={
        "height": qs.Signal(-500, 2500, resolution=0.1, unit="m"),
        "climb": qs.Signal(-30, 30, resolution=0.01, unit="m/s"),
    },
    tolerance={"height": 0.1, "climb": 0.05},
    rate=RATE,
)
def vario(s, pressure):
    height, climb = s.track(y=height_of(pressure))["estimate"]
    return {"height": height, "climb": climb}
