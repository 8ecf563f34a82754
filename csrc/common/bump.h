// The interpolator of polar format: a bump that is a polynomial in 1 - z^2, for z from -1 to 1.
// It has as many coefficients as taps, and no constant term.
#pragma once

#include "portable.h"

namespace torchsar {

// Turns each `y`, which is 1 - z^2 or zero outside the bump, into its weight. They may be vectors.
// Horner's rule is one long chain, so several go through it side by side.
template <int N, class Y, class T>
TORCHSAR_INLINE void bump(Y (&y)[N], const T* coefficients, int taps) {
  Y sum[N];
  for (int n = 0; n < N; ++n) sum[n] = y[n] * coefficients[taps - 1] + coefficients[taps - 2];
  for (int k = taps - 3; k >= 0; --k)
    for (int n = 0; n < N; ++n) sum[n] = sum[n] * y[n] + coefficients[k];
  for (int n = 0; n < N; ++n) y[n] *= sum[n];
}

// A pixel is read only if it lies this far inside its raster, so that rows load as whole vectors.
TORCHSAR_INLINE constexpr int raster_margin(int taps) { return taps / 2 + 2; }

}  // namespace torchsar
