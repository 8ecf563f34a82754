// A moving beam's weight for each pixel of a block. torchsar/beam.py defines it.
#pragma once

#include "block.h"

namespace torchsar {

// How one pulse's beam lies over a block.
template <class T>
struct Light {
  T middle, ahead;  // b at the block's centre, and axis . look there, in the same units
  T slope[3];       // of axis . offset / r, along each basis vector
  T per_edge, droop;
  bool dark, even;  // whether the weight is 0 all over the block, or 1

  // `g_over_r` is as in range.h, and `a`, `b` and `c` are the pixel's offsets.
  TORCHSAR_INLINE T weight(T a, T b, T c, T g_over_r) const {
    const T shift = slope[0] * a + slope[1] * b + slope[2] * c;
    const T off = middle + shift + (ahead + shift) * range_ratio_less_one(g_over_r);
    const T s = greater(T(-1), lesser(T(1), (1 - std::fabs(off)) * per_edge));
    const T t = (1 - std::fabs(s)) / 2, square = t * t;
    const T tail = square * square * t * (126 + t * (-420 + t * (540 + t * (-315 + 70 * t))));
    return (s > 0 ? 1 - tail : tail) * (1 - droop / 2 + droop / 2 * phasor<T>(off).re);
  }
};

// `range` is from the transmitter to the block's centre.
template <class T>
TORCHSAR_INLINE Light<T> light(const Backproject<T>& job, const Extent& block, int64_t item,
                               int64_t pulse, double range) {
  double ahead = 0, slope[3] = {}, square = 0;
  for (int x = 0; x < 3; ++x) {
    const double axis = job.band(item, 2 + x, pulse) / range;
    ahead += axis * (block.center[x] - job.antennas(item, 0, x, pulse)), square += axis * axis;
    for (int k = 0; k < 3; ++k) slope[k] += axis * block.basis[k][x];
  }
  const double middle = ahead - job.band(item, 5, pulse), edge = job.band(item, 6, pulse);
  const double droop = job.band(item, 7, pulse);
  // The look turns by under twice the block's radius over the range.
  const double spread = 2 * std::sqrt(square * block.radius_squared);
  return {T(middle),
          T(ahead),
          {T(slope[0]), T(slope[1]), T(slope[2])},
          T(1 / edge),
          T(droop),
          std::fabs(middle) - spread >= 1 + edge,
          std::fabs(middle) + spread <= 1 - edge && droop == 0};
}

}  // namespace torchsar
