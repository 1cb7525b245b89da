"""Vectors in the horizontal plane, as complex numbers: east + 1j * north."""

import math

from streamer.maths.jit import inlined


@inlined
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inlined
def cross(a: complex, b: complex) -> float:
    """Return |a| |b| sin(angle from `a` to `b`), which is positive for a turn to the left."""
    return a.real * b.imag - a.imag * b.real


@inlined
def norm(a: complex) -> float:
    """Return |a|. `abs` guards against overflow, which makes it several times slower."""
    return math.sqrt(dot(a, a))


@inlined
def normalize(a: complex) -> complex:
    """Return the unit vector along `a`, or north for a zero vector."""
    length = norm(a)
    return a * (1 / length) if length > 1e-12 else 1j
