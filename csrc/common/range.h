// The range to a pixel, relative to the range r to a nearby centre.
//
// For an offset d from the centre and the unit look vector u, R^2 = r^2 + 2 r g with
// g = u.d + |d|^2 / 2r. Only r needs float64; g is as small as the offset.
#pragma once

#include <cmath>

#include "portable.h"

namespace torchsar {

constexpr double kLightSpeed = 299792458.0;

// R - r in closed form.
TORCHSAR_INLINE double range_offset(double g, double r) {
  const double square = r * (r + 2 * g);
  return std::sqrt(square > 0 ? square : 0) - r;
}

// R - r to third order in g, from the coefficients -1 / 2r and 1 / 2r^2.
template <class T>
TORCHSAR_INLINE T range_series(T g, T second, T third) {
  return g + g * g * (second + g * third);
}

// r / R - 1 from g / r, with no cancellation. It is finite even where R is zero.
template <class T>
TORCHSAR_INLINE T range_ratio_less_one(T g_over_r) {
  const T square = 1 + 2 * g_over_r, ratio = std::sqrt(square > T(1e-12) ? square : T(1e-12));
  return -2 * g_over_r / (ratio * (1 + ratio));
}

// The first term that `range_series` leaves out.
TORCHSAR_INLINE double range_series_remainder(double g, double inverse_range) {
  const double ratio = g * inverse_range;
  return 0.625 * g * ratio * ratio * ratio;
}

}  // namespace torchsar
