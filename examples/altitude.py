"""Height and climb rate from a model rocket's barometer, by a Kalman filter.

qsmith check altitude.py --data barometer.txt --map pressure=p
"""

import numpy as np

import qsmith as qs

RATE = 43
SEA_LEVEL = 101_325  # Pa
NOISE = 0.55  # m, the deviation of one reading
ACCELERATION = 1.0  # m/s², the deviation of what the model leaves out

dt = 1 / RATE
push = np.array([dt**2 / 2, dt])


def height_of(pressure):
    """A cubic that follows the standard atmosphere to within 1 m, up to 1,900 m."""
    drop = (SEA_LEVEL - pressure) / 1000
    return drop * (83.24 + drop * (0.331 + drop * 0.0024))


@qs.estimator(
    # On a step with no reading, the firmware clears `pressure_valid`, and the filter coasts.
    inputs={"pressure": qs.Signal(80_000, 105_000, resolution=1, unit="Pa", optional=True)},
    state={
        "kalman": qs.Kalman(
            qs.Signal(-400, 2000, resolution=0.01, unit="m", optional=True),
            F=[[1, dt], [0, 1]],
            H=[1, 0],
            Q=ACCELERATION**2 * np.outer(push, push),
            R=NOISE**2,
            x0=[0, 0],
            P0=[1000**2, 1],  # at rest, at a height that is not known
            state_range=([-500, -300], [2500, 300]),
        )
    },
    units={"height": "m", "climb": "m/s", "innovation": "m"},
    tolerance={"height": 0.01, "climb": 0.01, "innovation": 0.02},
    rate=RATE,
)
def altitude(s, pressure):
    found = s.kalman(z=height_of(pressure))
    height, climb = found["x"]
    return {"height": height, "climb": climb, "innovation": found["innovation"]}
