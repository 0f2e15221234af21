"""Air pressure and its rate of change, from a model rocket's barometer.

qsmith check pressure.py --data barometer.txt --map y=p
"""

import qsmith as qs

pressure = qs.Tracker(
    qs.Signal(30_000, 110_000, resolution=1, unit="Pa"),
    order=1,
    rate=41,
    noise=6,
    lipschitz=40,
    tolerance={"estimate": [0.1, 0.2]},
    name="pressure",
)
