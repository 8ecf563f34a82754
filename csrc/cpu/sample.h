// Reads a tile's Fourier image at each pixel's apparent position, and the transpose of that.
// One vector holds an axis's weights for a pixel, so a row of its window is a load or two.
#pragma once

#include "block.h"

namespace torchsar::TORCHSAR_ISA {

template <class T, int Taps>
class Sampler {
  using V = Vector<T, 8>;
  static constexpr int kLoads = (Taps + 3) / 4, kGroups = (Taps + 7) / 8;  // of 4 and of 8 taps
  static constexpr int kReach = Taps / 2, kMargin = raster_margin(Taps);

 public:
  explicit Sampler(const Sample<T>& job) : job_(job), stride_(job.rasters.stride[2]) {
    std::copy_n(job.kernel.data, Taps, kernel_);
    for (int lane = 0; lane < 8 * kGroups; ++lane) {
      const int tap = swapped(lane);
      distance_[lane] = T(tap + 1 - kReach) / kReach;
      sign_[lane] = tap >= Taps ? 0 : tap % 2 ? -1 : 1;
    }
  }

  // Takes a tile's index-th block. Returns whether it touches the raster's rows in [top, bottom).
  bool place(int64_t node, int64_t index, int64_t top, int64_t bottom) {
    if (!block_.place(job_, node, index)) return false;
    if (job_.adjoint) block_.prefetch(job_, 0);
    find_apparent();
    find_cells();
    const auto [low, high] = span(cell_[0]);
    if (high + Taps <= top || low >= bottom) return false;
    prefetch(low, high);
    find_scales();
    find_weights();
    return true;
  }

  void read(int64_t layer) {
    const Complex<T>* raster = &job_.rasters(layer, block_.node);
    block_.prefetch(job_, layer);
    for (int n = 0; n < block_.pixels; n += 2) {
      V sums[2][kLoads] = {}, total[2] = {};
      const T* window[2];
      for (int m = 0; m < 2; ++m)
        window[m] = &raster[cell_[0][n + m] * stride_ + cell_[1][n + m]].re;
#pragma GCC unroll 12
      for (int tap = 0; tap < Taps; ++tap)
        for (int m = 0; m < 2; ++m) {
          for (int k = 0; k < kLoads; ++k)
            sums[m][k] += load<T, 8>(window[m] + 8 * k) * row_weight(n + m, tap);
          window[m] += 2 * stride_;
        }
      for (int m = 0; m < 2; ++m)
        for (int k = 0; k < kLoads; ++k) total[m] += sums[m][k] * column_weights(n + m, k);
      store(values_ + n, sum_quads(shuffle<0, 1, 4, 5>(total[0], total[1]) +
                                   shuffle<2, 3, 6, 7>(total[0], total[1])));
    }
    turn(1);
    block_.each_value(job_, layer, [&](int n, Complex<T>& pixel) { pixel += values_[n]; });
  }

  // The adjoint of `read`, for the raster's rows in [top, bottom) alone.
  void spread(int64_t layer, int64_t top, int64_t bottom) {
    std::fill_n(values_, block_.pixels, Complex<T>{});
    block_.each_value(job_, layer, [&](int n, Complex<T> pixel) { values_[n] = pixel; });
    turn(-1);
    Complex<T>* raster = &job_.rasters(layer, block_.node);
    // Neighbours' windows overlap at odd offsets, which would stall each load behind a store.
    for (int visit = 0; visit < block_.pixels; ++visit) {
      const int n = visit % 4 * (block_.pixels / 4) + visit / 4;
      T* window = &raster[cell_[0][n] * stride_ + cell_[1][n]].re;
      const auto [re, im] = values_[n];
      V parts[kLoads];
#pragma GCC unroll 3
      for (int k = 0; k < kLoads; ++k)
        parts[k] = V{re, im, re, im, re, im, re, im} * column_weights(n, k);
      const int64_t first = top - cell_[0][n], last = bottom - cell_[0][n];
#pragma GCC unroll 12
      for (int tap = 0; tap < Taps; ++tap) {
        if (tap < first || tap >= last) continue;
#pragma GCC unroll 3
        for (int k = 0; k < kLoads; ++k) {
          T* cells = window + 2 * tap * stride_ + 8 * k;
          store(cells, load<T, 8>(cells) + parts[k] * row_weight(n, tap));
        }
      }
    }
  }

 private:
  // A lane's tap, and a tap's lane. Taps 2 and 3 change places with 4 and 5, so that shuffles
  // within quads pair each weight with its cell's two parts.
  static constexpr int swapped(int n) { return (n & 6) == 2 || (n & 6) == 4 ? n ^ 6 : n; }

  std::pair<int32_t, int32_t> span(const int32_t* cells) const {
    int32_t low = cells[0], high = low;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int n = 0; n < block_.pixels; ++n)
      low = lesser(low, cells[n]), high = greater(high, cells[n]);
    return {low, high};
  }

  // Starts fetching the block's windows, unless its pixels lie too far apart to share them.
  void prefetch(int top, int bottom) const {
    const auto [left, right] = span(cell_[1]);
    if (int64_t{bottom - top} * (right - left) > 16 * block_.pixels) return;
    constexpr int kLine = 64 / sizeof(Complex<T>);
    for (int i = top; i < bottom + Taps; ++i)
      for (int j = left; j < right + Taps + kLine; j += kLine)
        __builtin_prefetch(&job_.rasters(0, block_.node, i) + j);
  }

  void find_apparent() {
    const int legs = job_.probes.size[1], pixels = block_.pixels;
    const auto& d = block_.wide;
    for (int k = 0; k < 3; ++k) {
      start_[k] = job_.mix(block_.node, k, kProbes);
      std::fill_n(apparent_[k], pixels, 0.0);
    }
    for (int leg = 0; leg < legs; ++leg) {
      Leg seen[kProbes];
      double mix[3][kProbes];
      for (int q = 0; q < kProbes; ++q) {
        const auto antenna = [&](int x) { return job_.probes(block_.item, leg, x, q); };
        seen[q] = see(block_, antenna(0), antenna(1), antenna(2));
        for (int k = 0; k < 3; ++k)
          start_[k] += (mix[k][q] = job_.mix(block_.node, k, q) / legs) * seen[q].range;
      }
#pragma omp simd
      for (int n = 0; n < pixels; ++n) {
#pragma GCC unroll 3
        for (int q = 0; q < kProbes; ++q) {
          const double* w = seen[q].slope;
          const double metres = range_offset(
              w[3] * d[3][n] + w[2] * d[2][n] + w[0] * d[0][n] + w[1] * d[1][n], seen[q].range);
#pragma GCC unroll 3
          for (int k = 0; k < 3; ++k) apparent_[k][n] += mix[k][q] * metres;
        }
      }
    }
  }

  // A pixel outside the raster reads its edge, with no gain.
  void find_cells() {
    const double last_row = (job_.rasters.size[2] - kMargin) * (1 - 0x1p-52);
    const double last_column = (job_.rasters.size[3] - kMargin) * (1 - 0x1p-52);
    const double per_row = 2.0 / job_.rasters.size[2], row_start = start_[0];
    const double column_start = start_[1], half_turns = wrap(2 * start_[2]);
    const auto clamp = [](double x, double last) __attribute__((always_inline)) {
      const double above = x > kMargin ? x : kMargin;
      return above < last ? above : last;
    };
#pragma omp simd
    for (int n = 0; n < block_.pixels; ++n) {
      const double row = apparent_[0][n] + row_start, column = apparent_[1][n] + column_start;
      const double down = clamp(row, last_row), across = clamp(column, last_column);
      const int32_t i = int32_t(down), j = int32_t(across);
      cell_[0][n] = i + 1 - kReach, cell_[1][n] = j + 1 - kReach;
      fraction_[0][n] = (down - i) * (1.0 / kReach),
      fraction_[1][n] = (across - j) * (1.0 / kReach);
      // The signs of the cells alternate, so each step of the window is half a turn.
      scale_[1][n] = wrap(half_turns + 2 * apparent_[2][n] + (i + j));
      scale_[0][n] = std::abs(down - row) + std::abs(across - column) == 0 ? 1.0 : 0.0;
      square_[n] = (down * per_row - 1) * (down * per_row - 1), gain_[n] = 0;
    }
  }

  void find_scales() {
    for (int k = job_.gain.size[0] - 1; k >= 0; --k) {
      const T coefficient = job_.gain.data[k];
#pragma omp simd
      for (int n = 0; n < block_.pixels; ++n) gain_[n] = gain_[n] * square_[n] + coefficient;
    }
#pragma omp simd
    for (int n = 0; n < block_.pixels; ++n) {
      const Complex<T> z = phasor<T>(scale_[1][n]) * (scale_[0][n] * gain_[n]);
      scale_[0][n] = z.re, scale_[1][n] = z.im;
    }
  }

  void find_weights() {
    T kernel[Taps];
    std::copy_n(kernel_, Taps, kernel);
    for (int lane = 0; lane < 8 * kGroups; lane += 8) {
      const V distance = load<T, 8>(distance_ + lane), sign = load<T, 8>(sign_ + lane);
      for (int n = 0; n < block_.pixels; n += 4)
        for (int axis = 0; axis < 2; ++axis) {
          V y[4];
          for (int k = 0; k < 4; ++k) {
            const V z = distance - fraction_[axis][n + k];
            y[k] = 1 - z * z;
          }
          bump(y, kernel, Taps);
          for (int k = 0; k < 4; ++k) store(weights_[n + k][axis] + lane, y[k] * sign);
        }
    }
  }

  TORCHSAR_INLINE T row_weight(int n, int tap) const { return weights_[n][0][swapped(tap)]; }

  // The weights of four adjacent cells, each twice.
  TORCHSAR_INLINE V column_weights(int n, int load_index) const {
    const V eight = load<T, 8>(weights_[n][1] + load_index / 2 * 8);
    return load_index % 2 ? shuffle<2, 2, 3, 3>(eight) : shuffle<0, 0, 1, 1>(eight);
  }

  // Multiplies the values by the scales or, with a sign of -1, by their conjugates.
  void turn(T sign) {
#pragma omp simd
    for (int n = 0; n < block_.pixels; ++n)
      values_[n] = values_[n] * Complex<T>{scale_[0][n], sign * scale_[1][n]};
  }

  const Sample<T>& job_;
  const int64_t stride_;
  Block<T> block_;
  T kernel_[Taps], distance_[8 * kGroups], sign_[8 * kGroups];
  double start_[3];                             // row, column and turns at the block's centre
  alignas(64) double apparent_[3][kMaxPixels];  // and what each pixel adds to them
  alignas(64) int32_t cell_[2][kMaxPixels];     // the window's first row and column
  alignas(64) T fraction_[2][kMaxPixels], square_[kMaxPixels], gain_[kMaxPixels],
      scale_[2][kMaxPixels];
  alignas(64) T weights_[kMaxPixels][2][8 * kGroups];
  alignas(64) Complex<T> values_[kMaxPixels];
};

template <class T, int Taps>
void sample(const Sample<T>& job) {
  const auto [layers, nodes, rows, columns] = job.rasters.size;
  if (std::min(rows, columns) <= 2 * raster_margin(Taps)) return;
  const int64_t blocks = blocks_per_tile(job, job.block_rows);
#pragma omp parallel if (layers * nodes * blocks > 4)
  {
    const auto sampler = std::make_unique<Sampler<T, Taps>>(job);
    if (job.adjoint) {
      // A thread owns whole rows of a raster, so the sums need no atomics and never vary.
      const int64_t threads = omp_get_num_threads();
      const int64_t parts = nodes >= 4 * threads ? 1 : threads / std::gcd(nodes, threads);
#pragma omp for collapse(2) schedule(dynamic) nowait
      for (int64_t node = 0; node < nodes; ++node)
        for (int64_t part = 0; part < parts; ++part) {
          const int64_t top = part * rows / parts, bottom = (part + 1) * rows / parts;
          for (int64_t index = 0; index < blocks; ++index)
            if (sampler->place(node, index, top, bottom))
              for (int64_t layer = 0; layer < layers; ++layer) sampler->spread(layer, top, bottom);
        }
    } else {
#pragma omp for collapse(2) schedule(guided) nowait
      for (int64_t node = 0; node < nodes; ++node)
        for (int64_t index = 0; index < blocks; ++index)
          if (sampler->place(node, index, 0, rows))
            for (int64_t layer = 0; layer < layers; ++layer) sampler->read(layer);
    }
  }
}

template <class T>
void run(const Sample<T>& job) {
  for_taps(job.kernel.size[0], [&](auto taps) { sample<T, taps.value>(job); });
}

}  // namespace torchsar::TORCHSAR_ISA
