"""A 4th-order Butterworth low-pass at 50 Hz, for a 12-bit ADC read at 1 kHz."""

from scipy import signal

import qsmith as qs

RATE = 1000

# SciPy's last bits differ between machines. Twelve digits give the same C on all of them.
design = signal.butter(4, 50, fs=RATE, output="sos")
sections = [[float(f"{value:.12g}") for value in section] for section in design]

lowpass = qs.Filter(
    qs.Signal(-2048, 2047, resolution=1, unit="count"),
    sos=sections,
    rate=RATE,
    tolerance={"y": 1},
    name="lowpass",
)
