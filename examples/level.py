"""A spirit level: the gyroscope follows quick turns, and gravity corrects its drift.

To check it on a recording from an IMU: python level.py imu.csv
"""

import sys

import numpy as np

import qsmith as qs


@qs.estimator(
    inputs={
        "gyro": qs.Signal(-500, 500, resolution=1 / 64, unit="deg/s"),
        "tilt": qs.Signal(-90, 90, resolution=0.01, unit="deg"),
    },
    state={"angle": 0.0},
    tolerance={"angle": 0.01},
    rate=100,
)
def level(s, gyro, tilt):
    s.angle = 0.98 * (s.angle + gyro / 100) + 0.02 * tilt
    return {"angle": s.angle}


def read_imu(path):
    """The rate about X, and the tilt of gravity about the same axis."""
    log = qs.read_log(path)
    tilt = np.arctan2(log["Accelerometer Y"], log["Accelerometer Z"])
    return {"gyro": log["Gyroscope X"], "tilt": np.degrees(tilt)}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        print("usage: python level.py IMU_LOG", file=sys.stderr)
        sys.exit(2)
    try:
        data = read_imu(sys.argv[1])
        reports = [qs.check(level, data, on=place) for place in ("host", "cortex-m0")]
    except qs.QsmithError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print(*reports, sep="\n\n")
    sys.exit(0 if all(report.passed for report in reports) else 1)
