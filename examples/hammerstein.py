"""Learn how a pump's voltage moves the level in the lower of two tanks, and predict that level.

python hammerstein.py tanks.csv
"""

import sys

import qsmith as qs

hammerstein = qs.Hammerstein(
    qs.Signal(0, 10, resolution=0.001, unit="V"),  # the pump
    qs.Signal(0, 10, resolution=0.001, unit="V"),  # the level sensor
    poles=2,  # one for each tank
    zeros=2,
    degree=2,
    rate=0.25,
)


def read_tanks(path):
    log = qs.read_log(path)
    return {"x": log["uEst"], "d": log["yEst"]}


if __name__ == "__main__":
    data = read_tanks(sys.argv[1])
    print(qs.check(hammerstein, data))
    result = hammerstein.run(data)
    for name in ("a", "b", "p", "offset"):
        print(name, "=", result[name][-1].round(3))
    misses = (result["prediction"] - data["d"])[500:]
    print(f"RMS miss after sample 500: {(misses**2).mean() ** 0.5:.3f} V")
