// Polar format's two stages, a thread to a point or a pixel. Their transposes use atomics.
#pragma once

#include "../common/bump.h"
#include "threads.cuh"

namespace torchsar::cuda {

// The bump's weight for the cell `tap` of those about a position, which has this fraction.
template <class T>
__device__ T tap_weight(const View<T, 1>& kernel, int tap, T fraction) {
  const int taps = kernel.size[0];
  const T z = (tap + 1 - taps / 2 - fraction) * 2 / taps;
  T weight[] = {1 - z * z};
  bump(weight, kernel.data, taps);
  return weight[0];
}

template <class T>
__global__ void resample_kernel(const Resample<T> job) {
  Digits index{int64_t(blockIdx.x) * kThreads + threadIdx.x};
  const int64_t rows = job.points.size[2], cells = job.raster.size[3];
  // Neighbouring threads take neighbouring cells of the raster, which is visited once per tap.
  int64_t row = job.raster.stride[2] == 1 ? index.take(rows) : 0;
  const int64_t n = index.take(job.points.size[3]);
  if (job.raster.stride[2] != 1) row = index.take(rows);
  const int64_t node = index.take(job.points.size[1]), layer = index.rest;
  if (layer >= job.points.size[0]) return;

  Complex<T>& point = job.points(layer, node, row, n);
  const double along = job.along(node, row, n);
  const double position = job.place(node, 0, row) + job.place(node, 1, row) * along;
  Complex<T> sum = {}, scale = {1, 0};
  if (position >= 0 && position < cells) {
    if (job.ramp)
      scale = device_phasor(T(wrap(2 * (job.ramp(node, 0, row) + job.ramp(node, 1, row) * along))));
    if (job.gain) scale = scale * T(job.gain(node, row));
    const Complex<T> value = job.adjoint ? point * conjugate(scale) : Complex<T>{};
    const int taps = job.kernel.size[0], whole = position;
    for (int tap = 0; tap < taps; ++tap) {
      const int64_t cell = modulo(whole + 1 - taps / 2 + tap, cells);
      T weight = tap_weight(job.kernel, tap, T(position - whole));
      if (job.weights) weight *= job.weights.data[cell];
      if (job.adjoint) add_atomically(job.raster(layer, node, row, cell), value * weight);
      else sum += job.raster(layer, node, row, cell) * weight;
    }
  }
  if (!job.adjoint) point = sum * scale;
}

constexpr int kSampledRows = kThreads / kBlockColumns, kMostBumpTaps = 12;

// A pixel's row and column in its node's raster, and its turns.
template <class T>
__device__ void find_apparent(const Sample<T>& job, const Placement& block, int64_t i, int64_t j,
                              double (&apparent)[3]) {
  double point[3];
  for (int x = 0; x < 3; ++x) point[x] = job.frame(block.item, 0, x);
  for (int k = 0; k < 3; ++k) {
    const double coordinate = job.coordinate(block.item, i, j, k);
    for (int x = 0; x < 3; ++x) point[x] += coordinate * job.frame(block.item, 1 + k, x);
    apparent[k] = job.mix(block.node, k, kProbes);
  }
  const int legs = job.probes.size[1];
  for (int q = 0; q < kProbes; ++q) {
    double range = 0;
    for (int leg = 0; leg < legs; ++leg) {
      double square = 0;
      for (int x = 0; x < 3; ++x) {
        const double offset = point[x] - job.probes(block.item, leg, x, q);
        square += offset * offset;
      }
      range += std::sqrt(square) * (legs == 1 ? 1 : 0.5);
    }
    for (int k = 0; k < 3; ++k) apparent[k] += job.mix(block.node, k, q) * range;
  }
}

template <class T>
__global__ void sample_kernel(const Sample<T> job) {
  Digits index{blockIdx.x};
  const int64_t within = index.take(blocks_per_tile(job, kSampledRows));
  const int64_t node = index.take(job.rasters.size[1]), layer = index.rest;
  const int down = threadIdx.x / kBlockColumns, across = threadIdx.x % kBlockColumns;
  Placement block{};
  if (!block.find(job, node, within, kSampledRows) || down >= block.rows || across >= block.columns)
    return;
  const int64_t j = block.column + across, i = block.row + down + job.shear(j);
  if (i < 0 || i >= job.image.size[2]) return;

  double at[3];
  find_apparent(job, block, i, j, at);
  const int taps = job.kernel.size[0], margin = raster_margin(taps);
  for (int k = 0; k < 2; ++k)
    if (!(at[k] >= margin && at[k] < job.rasters.size[2 + k] - margin)) return;
  const int row = at[0], column = at[1];
  const T height = 2 * at[0] / job.rasters.size[2] - 1;
  T gain = 0, columns[kMostBumpTaps];
  for (int k = job.gain.size[0] - 1; k >= 0; --k) gain = gain * height * height + job.gain.data[k];
  // The signs of the cells alternate, so each step of the window is half a turn.
  const Complex<T> scale = device_phasor(T(wrap(2 * at[2] + (row + column)))) * gain;
#pragma unroll
  for (int b = 0; b < kMostBumpTaps; ++b)
    columns[b] = b < taps ? tap_weight(job.kernel, b, T(at[1] - column)) * (b % 2 ? -1 : 1) : 0;

  Complex<T>&pixel = job.image(layer, block.item, i, j), sum = {};
  const Complex<T> value = pixel * conjugate(scale);
  for (int a = 0; a < taps; ++a) {
    const T weight = tap_weight(job.kernel, a, T(at[0] - row)) * (a % 2 ? -1 : 1);
    Complex<T>* cells = &job.rasters(layer, node, row + 1 - taps / 2 + a, column + 1 - taps / 2);
#pragma unroll
    for (int b = 0; b < kMostBumpTaps; ++b) {
      if (b >= taps) break;
      if (job.adjoint) add_atomically(cells[b], value * (weight * columns[b]));
      else sum += cells[b] * (weight * columns[b]);
    }
  }
  if (!job.adjoint) pixel += sum * scale;
}

template <class T>
void run(const Resample<T>& job) {
  const auto [layers, nodes, rows, points] = job.points.size;
  launch(resample_kernel<T>, ceil_div(layers * nodes * rows * points, kThreads), job);
}

template <class T>
void run(const Sample<T>& job) {
  launch(sample_kernel<T>,
         job.rasters.size[0] * job.rasters.size[1] * blocks_per_tile(job, kSampledRows), job);
}

}  // namespace torchsar::cuda
