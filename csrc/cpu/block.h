// A block of pixels, and where each of them lies in a pulse's range profile.
//
// Range, phase and bin are taken in float64 once per block and pulse. Pixels then need only their
// small offsets from the block's centre. A block too large for that takes the closed form instead.
#pragma once

namespace torchsar::TORCHSAR_ISA {

constexpr int kMaxPixels = kMaxBlockRows * kBlockColumns;
constexpr int kSightPulses = 32;

template <class T>
struct Block {
  int64_t node, item, row, column;  // the first pixel, before the shear
  int rows, columns, pixels;
  double center[3], basis[3][3];
  double reach[3], radius_squared;  // the largest offset along each basis vector, and in metres
  bool flat;                        // whether the third offset is zero throughout
  // Offsets from the centre along each basis vector, then the squared distance from it.
  alignas(64) double wide[4][kMaxPixels + 8];
  alignas(64) T narrow[4][kMaxPixels + 16];

  // How many blocks cover the largest of a job's tiles.
  static int64_t most_per_tile(const Backproject<T>& job) {
    int64_t most = 0;
    for (int64_t node = 0; node < job.tiles.size[0]; ++node) {
      const int64_t* tile = &job.tiles(node);
      most = std::max(most, ceil_div(tile[2] - tile[1], job.block_rows) *
                                ceil_div(tile[4] - tile[3], kBlockColumns));
    }
    return most;
  }

  // Becomes a tile's index-th block. Returns whether that has any pixel in the image.
  bool place(const Backproject<T>& job, int64_t tile_node, int64_t index) {
    const int64_t* tile = &job.tiles(tile_node);
    const int64_t height = tile[2] - tile[1], across = ceil_div(height, job.block_rows);
    if (index >= across * ceil_div(tile[4] - tile[3], kBlockColumns)) return false;
    node = tile_node, item = tile[0];
    row = tile[1] + index % across * height / across;
    rows = tile[1] + (index % across + 1) * height / across - row;
    column = tile[3] + index / across * kBlockColumns;
    columns = std::min<int64_t>(kBlockColumns, tile[4] - column);
    pixels = rows * kBlockColumns;
    const auto [low, high] = std::minmax_element(&job.shear(column), &job.shear(column + columns));
    if (row + rows + *high <= 0 || row + *low >= job.image.size[2]) return false;
    read_coordinates(job);
    take_offsets(job);
    return true;
  }

  // Calls visit(pixel, i, j) for each pixel that lies in the image.
  template <class Visit>
  TORCHSAR_INLINE void each_pixel(const Backproject<T>& job, Visit visit) const {
    for (int a = 0; a < rows; ++a)
      for (int b = 0; b < columns; ++b) {
        const int64_t i = row + a + job.shear.data[column + b];
        if (i >= 0 && i < job.image.size[2]) visit(a * kBlockColumns + b, i, column + b);
      }
  }

 private:
  // Lanes that fall outside the image repeat its nearest pixel, so that every lane is usable.
  void read_coordinates(const Backproject<T>& job) {
    double top[kBlockColumns], along[kBlockColumns];
    for (int b = 0; b < kBlockColumns; ++b) {
      const int64_t j = column + std::min(b, columns - 1);
      top[b] = row + job.shear(j), along[b] = j;
    }
    const double last = job.image.size[2] - 1;
    for (int a = 0; a < rows; ++a)
#pragma omp simd
      for (int b = 0; b < kBlockColumns; ++b) {
        const int n = a * kBlockColumns + b;
        const double i = top[b] + a;
        wide[0][n] = i < 0 ? 0 : i > last ? last : i, wide[1][n] = along[b], wide[2][n] = 0;
      }
    if (!job.field) return;
    const int given = job.field.size[3];
    for (int n = 0; n < pixels; ++n) {
      const int64_t i = wide[0][n], j = wide[1][n];
      for (int k = 0; k < given; ++k) wide[3 - given + k][n] = job.field(item, i, j, k);
    }
  }

  void take_offsets(const Backproject<T>& job) {
    double middle[3];
    for (int k = 0; k < 3; ++k) {
      double low = wide[k][0], high = low;
#pragma omp simd reduction(min : low) reduction(max : high)
      for (int n = 0; n < pixels; ++n) {
        low = wide[k][n] < low ? wide[k][n] : low;
        high = wide[k][n] > high ? wide[k][n] : high;
      }
      middle[k] = (low + high) / 2, reach[k] = (high - low) / 2;
    }
    flat = reach[2] == 0;
    double e[3][3], largest = 0;
    for (int x = 0; x < 3; ++x) {
      center[x] = job.frame(item, 0, x);
      for (int k = 0; k < 3; ++k) {
        e[k][x] = basis[k][x] = job.frame(item, 1 + k, x);
        center[x] += middle[k] * e[k][x];
      }
    }
#pragma omp simd reduction(max : largest)
    for (int n = 0; n < pixels; ++n) {
      const double a = wide[0][n] - middle[0], b = wide[1][n] - middle[1], c = wide[2][n] - middle[2];
      const double x = a * e[0][0] + b * e[1][0] + c * e[2][0];
      const double y = a * e[0][1] + b * e[1][1] + c * e[2][1];
      const double z = a * e[0][2] + b * e[1][2] + c * e[2][2];
      const double square = x * x + y * y + z * z;
      narrow[0][n] = wide[0][n] = a, narrow[1][n] = wide[1][n] = b, narrow[2][n] = wide[2][n] = c;
      narrow[3][n] = wide[3][n] = square;
      largest = square > largest ? square : largest;
    }
    radius_squared = largest;
  }
};

// One pulse's reading positions. A cell is the part of a bin that one polynomial covers.
template <class T>
struct Located {
  int64_t origin;     // the bin that cell 0 starts in
  int32_t low, high;  // the extremes of `offset`
  alignas(64) int32_t offset[kMaxPixels + 16];  // the cell, times the reals that a cell takes
  alignas(64) T fraction[kMaxPixels + 16];      // the position in the cell, from -1/2 to 1/2
  alignas(64) T cosine[kMaxPixels + 16], sine[kMaxPixels + 16];
};

// How a run of pulses sees a block's centre.
template <class T>
struct Sight {
  using Column = double[kSightPulses];
  int legs, cells;
  Column range[2], slope[2][4];  // per leg: r, and the coefficients that make g from the offsets
  Column half_turns, half_turns_per_metre, bin, bins_per_metre;
  Column error;  // rms phase error of the series

  void aim(const Backproject<T>& job, const Block<T>& block, int64_t first, int count) {
    legs = job.antennas.size[1], cells = job.kernel.size[1];
    Column total = {}, slack = {};
    for (int leg = 0; leg < legs; ++leg) aim_leg(job, block, first, count, leg, total, slack);
    const double* reference = &job.reference(block.node, first);
    const double *carrier = &job.band(block.item, 0, first), *step = &job.band(block.item, 1, first);
    const double share = 1.0 / legs, period = job.profiles.size[3];
    const double lead = 1 - job.kernel.size[0] / 2.0;  // from a position to its first tap
#pragma omp simd
    for (int p = 0; p < count; ++p) {
      const double offset = total[p] * share - reference[p];
      const double rate = 4 / kLightSpeed * carrier[p], bins = 2 / kLightSpeed * period * step[p];
      half_turns[p] = wrap(rate * offset), half_turns_per_metre[p] = rate * share;
      bin[p] = bins * offset + lead, bins_per_metre[p] = bins * share;
      const double top = std::abs(rate) + std::abs(bins) / period;  // at the band's edge
      error[p] = std::numbers::pi * top * share * slack[p];
    }
  }

  void locate(const Backproject<T>& job, const Block<T>& block, int p, Located<T>& out) const {
    const Nearest<double> whole(bin[p]);
    out.origin = std::abs(bin[p]) < 0x1p51 ? int64_t(whole.value()) : 0;
    const double cell = (bin[p] - whole.value()) * cells - 0.5;
    const double allowed = job.phase_error * job.phase_error - kQuickPhasorError * kQuickPhasorError;
    if (!(error[p] * error[p] <= allowed))
      legs == 1 ? fill<double, 1, false, false>(block.wide, block.pixels, p, cell, out)
                : fill<double, 2, false, false>(block.wide, block.pixels, p, cell, out);
    else if (legs == 2) fill<T, 2, false, true>(block.narrow, block.pixels, p, cell, out);
    else if (block.flat) fill<T, 1, true, true>(block.narrow, block.pixels, p, cell, out);
    else fill<T, 1, false, true>(block.narrow, block.pixels, p, cell, out);
  }

 private:
  // Adds the leg's range to `total`, and the series' rms error in metres to `slack`.
  void aim_leg(const Backproject<T>& job, const Block<T>& block, int64_t first, int count, int leg,
               Column& total, Column& slack) {
    const double* antenna[3];
    for (int x = 0; x < 3; ++x) antenna[x] = &job.antennas(block.item, leg, x, first);
#pragma omp simd
    for (int p = 0; p < count; ++p) {
      const double x = block.center[0] - antenna[0][p], y = block.center[1] - antenna[1][p];
      const double z = block.center[2] - antenna[2][p];
      const double r = std::sqrt(x * x + y * y + z * z + 1e-30), inverse = 1 / r;
      double most = block.radius_squared * inverse / 2;  // bounds |g|
#pragma GCC unroll 3
      for (int k = 0; k < 3; ++k) {
        const double* e = block.basis[k];
        slope[leg][k][p] = (x * e[0] + y * e[1] + z * e[2]) * inverse;
        most += std::abs(slope[leg][k][p]) * block.reach[k];
      }
      slope[leg][3][p] = inverse / 2, range[leg][p] = r, total[p] += r;
      // Five roundings and the remainder, each as an rms over offsets spread evenly up to `most`.
      slack[p] += 0.28 * std::numeric_limits<T>::epsilon() * most +
                  range_series_remainder(most, inverse) / 3;
    }
  }

  template <class U, int Legs, bool Flat, bool Series, size_t Stride>
  void fill(const U (&d)[4][Stride], int pixels, int p, double cell, Located<T>& out) const {
    U w[Legs][4], second[Legs], third[Legs], r[Legs];
    for (int leg = 0; leg < Legs; ++leg) {
      for (int k = 0; k < 4; ++k) w[leg][k] = slope[leg][k][p];
      r[leg] = range[leg][p], second[leg] = -w[leg][3], third[leg] = 2 * w[leg][3] * w[leg][3];
    }
    const U phase = half_turns[p], phase_rate = half_turns_per_metre[p];
    const U position = cell, position_rate = bins_per_metre[p] * cells;
    const int shift = std::countr_zero(unsigned(kTableRow / cells));
    int32_t low = INT32_MAX, high = INT32_MIN;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int n = 0; n < pixels; ++n) {
      U offset = -0.0;
#pragma GCC unroll 2
      for (int leg = 0; leg < Legs; ++leg) {
        U g = w[leg][3] * d[3][n];  // the smallest terms first, so that they round least
        if constexpr (!Flat) g += w[leg][2] * d[2][n];
        g += w[leg][0] * d[0][n];
        g += w[leg][1] * d[1][n];
        if constexpr (Series) offset += range_series(g, second[leg], third[leg]);
        else offset += range_offset(g, r[leg]);
      }
      const U x = position + position_rate * offset, angle = phase + phase_rate * offset;
      const Nearest<U> nearest(x);
      const int32_t at = nearest.integer() << shift;
      out.offset[n] = at, out.fraction[n] = x - nearest.value();
      low = at < low ? at : low, high = at > high ? at : high;
      if constexpr (Series) {
        const Complex<T> z = quick_phasor(angle);
        out.cosine[n] = z.re, out.sine[n] = z.im;
      } else {
        const Complex<T> z = phasor<T>(angle);
        out.cosine[n] = z.re, out.sine[n] = z.im;
      }
    }
    out.low = low, out.high = high;
  }
};

}  // namespace torchsar::TORCHSAR_ISA
