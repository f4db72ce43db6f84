#!/usr/bin/env python3
"""Prints the f32 polynomials of compiler/codegen/maths.c: minimax fits, by Lawson's reweighted least squares."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float64]
Curve = Callable[[Samples], Samples]
erf: Curve = np.vectorize(math.erf)
erfc: Curve = np.vectorize(math.erfc)


def fit(name: str, curve: Curve, weight: Curve, low: float, high: float, terms: int) -> None:
    """`weight` turns an error of the polynomial into a relative error of the builtin."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)
    powers, wanted = np.vander(x, terms, increasing=True) * weight(x)[:, None], curve(x) * weight(x)
    emphasis = np.ones(len(x))
    for _ in range(400):
        root = np.sqrt(emphasis)
        coefficients = np.linalg.lstsq(powers * root[:, None], wanted * root, rcond=None)[0]
        error = np.abs(powers @ coefficients - wanted)
        emphasis *= error / (emphasis * error).sum()
    listed = ", ".join(f"{np.float32(coefficient):.9g}" for coefficient in coefficients)
    print(f"{name}[] = {{{listed}}}; // within {error.max() * 2**24:.2f} * 2^-24")


reach = math.log(2) / 2 * 1.001
fit("EXP_F32", lambda r: np.expm1(r) / r, lambda r: np.abs(r) / np.exp(r), -reach, reach, 5)
fit("EXP2_F32", lambda r: np.expm1(r * math.log(2)) / r, lambda r: np.abs(r) / np.exp2(r), -0.5, 0.5, 5)
fit("EXPM1_F32", lambda r: (np.expm1(r) - r) / r / r, lambda r: r * r / np.abs(np.expm1(r)), -reach, reach, 5)
fit("ERF_NEAR", lambda z: erf(np.sqrt(z)) / np.sqrt(z) - 1, lambda z: np.sqrt(z) / erf(np.sqrt(z)), 0, 1, 7)
fit("ERF_FAR", lambda x: np.log2(erfc(x + 1)), lambda x: erfc(x + 1) * 0.7 / erf(x + 1), 0, 3, 7)
step = math.log(2) / 64 * 1.001
fit("EXP_NEAR", lambda r: np.expm1(r) / r, lambda r: np.abs(r) / np.exp(r), -step, step, 2)
