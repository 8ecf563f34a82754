// Backprojection, its transpose, and its gradient for the positions.
//
// Forward, a thread keeps a few pixels' sums. The other two reduce over pixels, so there a thread
// takes one column of the block for one pulse, and walks down it.
#pragma once

#include "table.cuh"

namespace torchsar::cuda {

constexpr int kWalkedPulses = kThreads / kBlockColumns;

template <class T, int Terms>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 5 : 3)
    backproject_kernel(const Backproject<T> job) {
  __shared__ Block<T> block;
  __shared__ Table<T, Terms> table;
  if (!block.place(job)) return;
  constexpr int kEach = kMostPixels<T> / kThreads;
  Complex<T> sums[kEach] = {};
  table.each_round(job, block, kAimedPulses<T>, [&](const Round& round) {
    table.expand(job, block, round);
    for (int p = 0; p < round.count; ++p)
#pragma unroll
      for (int k = 0; k < kEach; ++k)
        if (const int n = k * kThreads + threadIdx.x; n < block.pixels) {
          const Spot<T> spot = block.locate(job, block.aims[round.aimed + p], n);
          sums[k] += table.read(job, block, round, p, spot) * spot.phasor;
        }
  });
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    if (Complex<T>* pixel = block.image_pixel(job, k * kThreads + threadIdx.x)) *pixel += sums[k];
}

// The barrier that starts each run of pulses publishes these values.
template <class T>
__device__ void load_pixels(const Backproject<T>& job, const Block<T>& block, Complex<T>* values) {
  for (int n = threadIdx.x; n < block.pixels; n += kThreads) {
    const Complex<T>* pixel = block.image_pixel(job, n);
    values[n] = pixel ? *pixel : Complex<T>{};
  }
}

// Neighbours in a column mostly share a cell, so their moments meet in registers before any atomic.
template <class T, int Terms>
__global__ void __launch_bounds__(kThreads, 4) project_kernel(const Backproject<T> job) {
  __shared__ Block<T> block;
  __shared__ Table<T, Terms> table;
  __shared__ Complex<T> values[kMostPixels<T>];
  if (!block.place(job)) return;
  load_pixels(job, block, values);
  const int p = threadIdx.x / kBlockColumns, top = threadIdx.x % kBlockColumns;
  table.each_round(job, block, kWalkedPulses, [&](const Round& round) {
    table.clear(round);
    if (p < round.count && top < block.columns) {
      typename Table<T, Terms>::Polynomial moments = {};
      int cell = 0;
      for (int n = top; n < block.pixels; n += kBlockColumns) {
        const Spot<T> spot = block.locate(job, block.aims[round.aimed + p], n);
        if (spot.cell != cell && n != top)
          table.deposit(job, block, round, p, cell, moments), moments = {};
        cell = spot.cell;
        Complex<T> value = values[n] * conjugate(spot.phasor);
#pragma unroll
        for (int k = 0; k < Terms; ++k) moments.terms[k] += value, value = value * spot.fraction;
      }
      table.deposit(job, block, round, p, cell, moments);
    }
    table.fold(job, block, round);
  });
}

// The sum over the threads of one pulse.
template <class T>
__device__ T sum_columns(T value) {
  for (int step = 1; step < kBlockColumns; step *= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// The formulas are those of cpu/gradient.h.
template <class T, int Terms>
__global__ void __launch_bounds__(kThreads, 3) gradient_kernel(const Gradient<T> gradient) {
  __shared__ Block<T> block;
  __shared__ Table<T, Terms> table;
  __shared__ Complex<T> values[kMostPixels<T>];
  __shared__ T forces[kMostPixels<T>][3];
  const Backproject<T>& job = gradient.forward;
  if (!block.place(job)) return;
  load_pixels(job, block, values);
  for (int n = threadIdx.x; n < 3 * block.pixels; n += kThreads) forces[n / 3][n % 3] = 0;
  const int p = threadIdx.x / kBlockColumns, top = threadIdx.x % kBlockColumns;
  const int legs = job.antennas.size[1];

  table.each_round(job, block, kWalkedPulses, [&](const Round& round) {
    table.expand(job, block, round);
    // Every thread joins the shuffles, so those with no pulse of their own walk no pixels.
    const bool active = p < round.count;
    const Aim<T>& aim = block.aims[round.aimed + (active ? p : 0)];
    const int64_t pulse = round.first + (active ? p : 0);
    for (int leg = 0; leg < legs; ++leg) {
      const double scale = 1 / (legs * aim.legs[leg].range);
      double look[3];
      for (int x = 0; x < 3; ++x)
        look[x] = block.center[x] - job.antennas(block.item, leg, x, pulse);
      T total = 0, excess = 0, a = 0, b = 0, c = 0;
      for (int n = top; active && n < block.pixels; n += kBlockColumns) {
        const Spot<T> spot = block.locate(job, aim, n);
        const Complex<T> value = table.read(job, block, round, p, spot) * spot.phasor;
        const Offset<T> d = block.offsets[n];
        const T pull = values[n].im * value.re - values[n].re * value.im;
        const T extra = pull * range_ratio_less_one(Block<T>::dot(aim.slope[leg], d) * 2 *
                                                    aim.slope[leg].square);
        const T scaled = pull + extra;
        total += pull, excess += extra, a += scaled * d.a, b += scaled * d.b, c += scaled * d.c;
        if (gradient.points)
          for (int x = 0; x < 3; ++x) {
            const T offset = d.a * T(block.basis[0][x]) + d.b * T(block.basis[1][x]) +
                             d.c * T(block.basis[2][x]);
            atomicAdd(&forces[n][x], scaled * T(scale) * (T(look[x]) + offset));
          }
      }
      total = sum_columns(total), excess = sum_columns(excess);
      a = sum_columns(a), b = sum_columns(b), c = sum_columns(c);
      if (!active || top != 0) continue;
      atomicAdd(&gradient.reference(block.node, pulse), -double(total) / legs);
      for (int x = 0; x < 3; ++x)
        atomicAdd(&gradient.antennas(block.node, leg, x, pulse),
                  -scale * antenna_pull(block, x, look[x], double(total) + excess, a, b, c));
    }
  });

  if (!gradient.points) return;
  for (int n = threadIdx.x; n < block.pixels; n += kThreads)
    if (double* point =
            block.pixel(job, &gradient.points(block.item), gradient.points.stride + 1, n))
      for (int x = 0; x < 3; ++x) atomicAdd(point + x, double(forces[n][x]));
}

// Calls pick(terms), with the job's number of polynomial terms as a constant.
template <class T, class Pick>
auto for_terms(const Backproject<T>& job, Pick pick) {
  if (job.kernel.size[2] == 2) return pick(std::integral_constant<int, 2>{});
  if (job.kernel.size[2] == 4) return pick(std::integral_constant<int, 4>{});
  return pick(std::integral_constant<int, 8>{});
}

template <class T>
void run(const Backproject<T>& job) {
  const auto kernel = for_terms(job, [&](auto terms) {
    constexpr int kTerms = decltype(terms)::value;
    return job.adjoint ? &project_kernel<T, kTerms> : &backproject_kernel<T, kTerms>;
  });
  launch(kernel, Block<T>::count(job), job);
}

template <class T>
void run(const Gradient<T>& job) {
  const auto kernel = for_terms(
      job.forward, [](auto terms) { return &gradient_kernel<T, decltype(terms)::value>; });
  launch(kernel, Block<T>::count(job.forward), job);
}

}  // namespace torchsar::cuda
