// The interpolator of polar format: a bump that is a polynomial in 1 - z^2, for z from -1 to 1.
// It has as many coefficients as taps, and no constant term.
#pragma once

#include "portable.h"

namespace torchsar {

// `y` is 1 - z^2, or zero outside the bump. It may be a vector.
template <class Y, class T>
TORCHSAR_INLINE Y bump(Y y, const T* coefficients, int taps) {
  Y sum = y * coefficients[taps - 1] + coefficients[taps - 2];
  for (int k = taps - 3; k >= 0; --k) sum = sum * y + coefficients[k];
  return sum * y;
}

// A pixel is read only if it lies this far inside its raster, so that rows load as whole vectors.
TORCHSAR_INLINE constexpr int raster_margin(int taps) { return taps / 2 + 2; }

}  // namespace torchsar
