"""Identify a resonant circuit while it runs, from its input and output voltages.

The model is y[k] = a₁·y[k−1] + a₂·y[k−2] + b₀·u[k] + b₁·u[k−1].

python rls.py silverbox.csv
"""

import sys

import numpy as np

import qsmith as qs

COUNT = 0.25 / 2**15  # V

rls = qs.RLS(
    qs.Signal(-0.25, 0.25, resolution=COUNT, unit="V", shape=4),
    qs.Signal(-0.25, 0.25, resolution=COUNT, unit="V"),
    bound=2,  # a stable second-order model has |a₁| < 2
    forgetting=0.999,  # remembers about 1,000 samples
    rate=610.35,
)


def read_circuit(path):
    log = qs.read_log(path)
    u, y = log["V1"], log["V2"]
    return {"phi": np.column_stack([y[1:-1], y[:-2], u[2:], u[1:-1]]), "y": y[2:]}


if __name__ == "__main__":
    data = read_circuit(sys.argv[1])
    print(qs.check(rls, data))
    print("a₁, a₂, b₀, b₁ =", rls.run(data)["theta"][-1].round(3))
