"""The sum as matrix products on real planes, for devices that multiply far faster than they gather.

There is no gather, scatter, FFT or float64 here, shapes are static, and nothing is written in
place. A signal is `[2, layers, nodes, pulses, frequencies]`: its real parts, then its imaginary.
See docs/tpu.md.
"""
