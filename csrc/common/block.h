// A block of pixels as every device sees it: its place in a tile, and how a pulse sees its centre.
#pragma once

#include <cmath>

#include "jobs.h"
#include "phase.h"
#include "range.h"

namespace torchsar {

// How many blocks of at most `rows` rows cover the largest of a job's tiles.
template <class T>
TORCHSAR_INLINE int64_t blocks_per_tile(const Canvas<T>& job, int64_t rows) {
  return ceil_div(job.tile_rows, rows) * ceil_div(job.tile_columns, kBlockColumns);
}

struct Placement {
  int64_t node, item, row, column;  // the first pixel, before the shear
  int rows, columns, pixels;

  // Becomes a tile's index-th block of at most `most` rows. Returns whether the tile has one.
  template <class T>
  TORCHSAR_INLINE bool find(const Canvas<T>& job, int64_t tile_node, int64_t index, int64_t most) {
    const int64_t* tile = &job.tiles(tile_node);
    const int64_t height = tile[2] - tile[1], across = ceil_div(height, most);
    if (index >= across * ceil_div(tile[4] - tile[3], kBlockColumns)) return false;
    node = tile_node, item = tile[0];
    row = tile[1] + index % across * height / across;
    rows = tile[1] + (index % across + 1) * height / across - row;
    column = tile[3] + index / across * kBlockColumns;
    columns = lesser<int64_t>(kBlockColumns, tile[4] - column);
    pixels = rows * kBlockColumns;
    return true;
  }
};

struct Extent {
  double center[3], basis[3][3];
  double reach[3], radius_squared;  // the largest offset along each basis vector, and in metres
};

// One antenna's view of a block.
struct Leg {
  double range;
  double slope[4];  // make g from the offsets along the basis, and from the squared distance
  double most;      // bounds |g| and |R - r|

  // The rms error of the range series in metres, over offsets spread evenly up to `most`.
  TORCHSAR_INLINE double series_error(double rounding) const {
    return rounding * most + range_series_remainder(most, 2 * slope[3]) / 3;
  }
};

TORCHSAR_INLINE Leg see(const Extent& block, double from_x, double from_y, double from_z) {
  const double x = block.center[0] - from_x, y = block.center[1] - from_y;
  const double z = block.center[2] - from_z;
  const double r = std::sqrt(x * x + y * y + z * z + 1e-30), inverse = 1 / r;
  const auto& e = block.basis;
  const double a = (x * e[0][0] + y * e[0][1] + z * e[0][2]) * inverse;
  const double b = (x * e[1][0] + y * e[1][1] + z * e[1][2]) * inverse;
  const double c = (x * e[2][0] + y * e[2][1] + z * e[2][2]) * inverse;
  const double linear =
      std::fabs(a) * block.reach[0] + std::fabs(b) * block.reach[1] + std::fabs(c) * block.reach[2];
  return {r, {a, b, c, inverse / 2}, linear + block.radius_squared * inverse / 2};
}

// Component x of the sum over pixels of pull (centre - antenna + offset) r / R, from the sum of
// pull r / R and its moments along the basis.
TORCHSAR_INLINE double antenna_pull(const Extent& block, int x, double look, double sum, double a,
                                    double b, double c) {
  return look * sum + a * block.basis[0][x] + b * block.basis[1][x] + c * block.basis[2][x];
}

// The rms of the series' roundings, in units of the dtype's epsilon times `Leg::most`.
constexpr double kFusedRounding = 0.28, kUnfusedRounding = 0.42;

// Where a block's centre falls in one pulse. Rates are per metre of R - r summed over the legs.
struct Reading {
  double half_turns, half_turns_per_metre;
  double bin, bins_per_metre;  // of the interpolator's first tap
  double wavenumber;           // of the carrier, in radians per metre
};

// `offset` is R less the reference range, and `share` is one over the number of legs.
TORCHSAR_INLINE Reading reading(double offset, double carrier, double step, double share,
                                double period, double taps) {
  const double rate = 4 / kLightSpeed * carrier, bins = 2 / kLightSpeed * period * step;
  return {wrap(rate * offset), rate * share, bins * offset + 1 - taps / 2, bins * share,
          3.141592653589793 * share * std::fabs(rate)};
}

}  // namespace torchsar
