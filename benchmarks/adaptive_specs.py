"""The adaptive estimators that are measured, all with their default tolerances."""

import numpy as np

import qsmith as qs

DT = 0.1
PUSH = np.kron(np.eye(2), [[DT**2 / 2], [DT]])
Q15 = qs.Signal(-1, 1 - 2**-15, resolution=2**-15)

kalman = qs.Kalman(
    qs.Signal(-1000, 1000, resolution=0.01, shape=2, unit="m"),
    F=np.kron(np.eye(2), [[1, DT], [0, 1]]),
    H=[[1, 0, 0, 0], [0, 0, 1, 0]],
    Q=0.25 * PUSH @ PUSH.T,
    R=1,
    x0=0,
    P0=[100, 10, 100, 10],
    state_range=([-1000, -50, -1000, -50], [1000, 50, 1000, 50]),
)


def _rls(size: int, forgetting: float, name: str) -> qs.Estimator:
    phi = qs.Signal(Q15.lo, Q15.hi, resolution=Q15.resolution, shape=size)
    y = qs.Signal(-4, 4 - 2**-13, resolution=2**-13)
    return qs.RLS(phi, y, bound=2, forgetting=forgetting, name=name)


rls4 = _rls(4, 0.998, "rls4")
rls4_lasting = _rls(4, 1.0, "rls4_lasting")
rls32 = _rls(32, 0.998, "rls32")
nlms16 = qs.NLMS(Q15, Q15, taps=16, step=0.5, bound=1, name="nlms16")
nlms512 = qs.NLMS(Q15, Q15, taps=512, step=0.5, bound=1, name="nlms512")
