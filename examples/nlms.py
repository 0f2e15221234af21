"""Cancel a telephone line's echo.

`x` is what we send, and `d` is what comes back. `error` is `d` without the echo of `x`.
"""

import qsmith as qs

pcm = qs.Signal(-32768, 32767, resolution=1)

nlms = qs.NLMS(
    pcm,
    pcm,
    taps=16,  # 2 ms of echo
    step=0.5,
    bound=1,  # an echo is no louder than its source
    rate=8000,
)
