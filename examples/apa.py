"""Take a motor's vibration out of a load cell's reading.

`x` is an accelerometer on the motor, and `d` is the load cell, both through a 12-bit converter.
`error` is the part of `d` that the vibration does not explain. The vibration is mostly of low
frequency, on which NLMS converges slowly, so this fits two samples at once.
"""

import qsmith as qs

adc = qs.Signal(-2048, 2047, resolution=1)

apa = qs.APA(adc, adc, taps=12, order=2, step=0.25, bound=2, rate=1000)
