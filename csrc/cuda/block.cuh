// A block of pixels in shared memory, and where each lies in a run of pulses.
// One thread per pulse does the float64 work. Pixels use float64 only if the series cannot serve.
#pragma once

#include "../common/beam.h"
#include "threads.cuh"

namespace torchsar::cuda {

template <class T>
constexpr int kMostRows = 128 / sizeof(T);
template <class T>
constexpr int kMostPixels = kMostRows<T> * kBlockColumns;
template <class T>
constexpr int kAimedPulses = 128 / sizeof(T);

template <class T>
TORCHSAR_INLINE int64_t block_rows(const Backproject<T>& job) {
  return lesser<int64_t>(job.block_rows, kMostRows<T>);
}

template <class T>
struct alignas(16) Offset {
  T a, b, c, square;  // along each basis vector, then the squared distance
};

template <class T>
struct Spot {
  int cell;    // counted from the start of the aim's first bin
  T fraction;  // from -1/2 to 1/2
  Complex<T> phasor;
};

// How one pulse sees the block.
template <class T>
struct Aim {
  Offset<T> slope[2];
  T phase, phase_rate, cell, cell_rate;
  Light<T> beam;
  Leg legs[2];
  double wide_phase, wide_phase_rate, wide_cell, wide_cell_rate;
  int64_t first_bin;
  int bins;  // how many the block can touch
  bool series;
};

template <class T>
struct Block : Placement, Extent {
  int64_t layer;
  double middle[3];
  bool exists;
  Offset<T> offsets[kMostPixels<T>];
  Offset<T> widest[kWarps];
  Aim<T> aims[kAimedPulses<T>];

  static int64_t count(const Backproject<T>& job) {
    return job.profiles.size[0] * job.profiles.size[1] * blocks_per_tile(job, block_rows(job));
  }

  // Becomes this thread block's pixels. Every thread must call it, and all get the same answer.
  __device__ bool place(const Backproject<T>& job) {
    if (threadIdx.x == 0) find_center(job);
    __syncthreads();
    if (!exists) return false;
    Offset<T> most = {};
    for (int n = threadIdx.x; n < pixels; n += kThreads) {
      const Offset<double> d = wide_offset(job, n);
      offsets[n] = {T(d.a), T(d.b), T(d.c), T(d.square)};
      most = wider(most, offsets[n]);
    }
    for (int step = 1; step < kWarp; step *= 2)
      most = wider(most,
                   {__shfl_xor_sync(~0u, most.a, step), __shfl_xor_sync(~0u, most.b, step),
                    __shfl_xor_sync(~0u, most.c, step), __shfl_xor_sync(~0u, most.square, step)});
    if (threadIdx.x % kWarp == 0) widest[threadIdx.x / kWarp] = most;
    __syncthreads();
    if (threadIdx.x == 0) {
      for (const Offset<T>& other : widest) most = wider(most, other);
      reach[0] = most.a, reach[1] = most.b, reach[2] = most.c, radius_squared = most.square;
    }
    __syncthreads();
    return true;
  }

  // The pixel of an array that starts [rows, columns] at `plane`, or null if it is outside the
  // image.
  template <class E>
  __device__ E* pixel(const Backproject<T>& job, E* plane, const int64_t* stride, int n) const {
    const int64_t j = column + n % kBlockColumns;
    if (n >= pixels || n % kBlockColumns >= columns) return nullptr;
    const int64_t i = row + n / kBlockColumns + job.shear(j);
    return i >= 0 && i < job.image.size[2] ? plane + i * stride[0] + j * stride[1] : nullptr;
  }

  __device__ Complex<T>* image_pixel(const Backproject<T>& job, int n) const {
    return pixel(job, &job.image(layer, item), job.image.stride + 2, n);
  }

  // Fills `aims` from pulse `first` on. Every thread must call it. Returns the most bins of any.
  __device__ int aim(const Backproject<T>& job, int64_t first, int count) {
    __syncthreads();
    if (int(threadIdx.x) < count) aim_pulse(job, first + threadIdx.x, aims[threadIdx.x]);
    __syncthreads();
    int bins = 1;
    for (int p = 0; p < count; ++p) bins = greater(bins, aims[p].bins);
    return bins;
  }

  __device__ Spot<T> locate(const Backproject<T>& job, const Aim<T>& aim, int n) const {
    const Offset<T> d = offsets[n];
    Spot<T> spot = aim.series ? locate_by_series(job, aim, d) : locate_closely(job, aim, n);
    if (job.has_beam() && !aim.beam.even)
      spot.phasor = spot.phasor *
                    aim.beam.weight(d.a, d.b, d.c, dot(aim.slope[0], d) * 2 * aim.slope[0].square);
    return spot;
  }

  // The smallest terms come first, so that they round least.
  __device__ static T dot(const Offset<T>& w, const Offset<T>& d) {
    return w.square * d.square + w.c * d.c + w.a * d.a + w.b * d.b;
  }

 private:
  __device__ static T series(const Offset<T>& w, const Offset<T>& d) {
    return range_series(dot(w, d), -w.square, 2 * w.square * w.square);
  }

  __device__ static Offset<T> wider(const Offset<T>& most, const Offset<T>& d) {
    return {greater(most.a, std::fabs(d.a)), greater(most.b, std::fabs(d.b)),
            greater(most.c, std::fabs(d.c)), greater(most.square, d.square)};
  }

  // Lanes that fall outside the image borrow from its nearest pixel, so that every lane is usable.
  __device__ Offset<double> coordinates(const Backproject<T>& job, int n) const {
    const int64_t j = column + lesser(n % kBlockColumns, columns - 1);
    const int64_t i = row + n / kBlockColumns + job.shear(j);
    return {job.coordinate(item, i, j, 0), job.coordinate(item, i, j, 1),
            job.coordinate(item, i, j, 2), 0};
  }

  __device__ Offset<double> wide_offset(const Backproject<T>& job, int n) const {
    const Offset<double> at = coordinates(job, n);
    Offset<double> d{at.a - middle[0], at.b - middle[1], at.c - middle[2], 0};
    for (int x = 0; x < 3; ++x) {
      const double part = d.a * basis[0][x] + d.b * basis[1][x] + d.c * basis[2][x];
      d.square += part * part;
    }
    return d;
  }

  __device__ void find_center(const Backproject<T>& job) {
    Digits index{blockIdx.x};
    const int64_t within = index.take(blocks_per_tile(job, block_rows(job)));
    const int64_t tile = index.take(job.profiles.size[1]);
    layer = index.rest, exists = find(job, tile, within, block_rows(job));
    if (!exists) return;
    const Offset<double> first = coordinates(job, 0), last = coordinates(job, pixels - 1);
    middle[0] = (first.a + last.a) / 2, middle[1] = (first.b + last.b) / 2;
    middle[2] = (first.c + last.c) / 2;
    for (int x = 0; x < 3; ++x) {
      center[x] = job.frame(item, 0, x);
      for (int k = 0; k < 3; ++k)
        center[x] += middle[k] * (basis[k][x] = job.frame(item, 1 + k, x));
    }
  }

  __device__ void aim_pulse(const Backproject<T>& job, int64_t p, Aim<T>& aim) const {
    constexpr double kRounding = kFusedRounding * (sizeof(T) == 4 ? 0x1p-23 : 0x1p-52);
    const int legs = job.antennas.size[1], cells = job.kernel.size[1];
    double total = 0, slack = 0, most = 0;
    for (int k = 0; k < legs; ++k) {
      const Leg leg = aim.legs[k] = see(*this, job.antennas(item, k, 0, p),
                                        job.antennas(item, k, 1, p), job.antennas(item, k, 2, p));
      aim.slope[k] = {T(leg.slope[0]), T(leg.slope[1]), T(leg.slope[2]), T(leg.slope[3])};
      total += leg.range, slack += leg.series_error(kRounding), most += leg.most;
    }
    const double share = legs == 1 ? 1 : 0.5;
    const Reading at =
        reading(total * share - job.reference(node, p), job.band(item, 0, p), job.band(item, 1, p),
                share, job.profiles.size[3], job.kernel.size[0]);
    // A block too wide for any table counts its cells from its centre, to keep them small.
    const double span = 1.001 * most * std::fabs(at.bins_per_metre) + 0.01;
    const double first = std::floor(span < 1e3 ? at.bin - span : at.bin);
    aim.bins = span < 1e3 ? int(2 * span) + 2 : 1 << 20;
    aim.first_bin = std::fabs(first) < 0x1p51 ? modulo(int64_t(first), job.profiles.size[3]) : 0;
    aim.phase = aim.wide_phase = at.half_turns;
    aim.phase_rate = aim.wide_phase_rate = at.half_turns_per_metre;
    aim.cell = aim.wide_cell = (at.bin - first) * cells - 0.5;
    aim.cell_rate = aim.wide_cell_rate = at.bins_per_metre * cells;
    aim.series = at.wavenumber * slack + kQuickPhasorError <= job.phase_error;
    if (job.has_beam()) aim.beam = light(job, *this, item, p, aim.legs[0].range);
  }

  __device__ Spot<T> locate_by_series(const Backproject<T>& job, const Aim<T>& aim,
                                      const Offset<T>& d) const {
    T metres = series(aim.slope[0], d);
    if (job.antennas.size[1] == 2) metres += series(aim.slope[1], d);
    const T x = aim.cell + aim.cell_rate * metres;
    const Nearest<T> nearest(x);
    return {nearest.integer(), x - nearest.value(),
            device_phasor(aim.phase + aim.phase_rate * metres)};
  }

  __device__ Spot<T> locate_closely(const Backproject<T>& job, const Aim<T>& aim, int n) const {
    const Offset<double> d = wide_offset(job, n);
    double metres = 0;
    for (int k = 0; k < job.antennas.size[1]; ++k) {
      const double* w = aim.legs[k].slope;
      metres +=
          range_offset(w[3] * d.square + w[2] * d.c + w[0] * d.a + w[1] * d.b, aim.legs[k].range);
    }
    const double x = aim.wide_cell + aim.wide_cell_rate * metres;
    const Nearest<double> nearest(x);
    return {nearest.integer(), T(x - nearest.value()),
            phasor<T>(aim.wide_phase + aim.wide_phase_rate * metres)};
  }
};

}  // namespace torchsar::cuda
