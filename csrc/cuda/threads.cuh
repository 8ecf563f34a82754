// What the kernels share: their block size, and small helpers.
//
// Kernel headers use no torch and no <<<>>>, so that tests/shim can run the same source on a CPU.
// Whoever includes them first defines `launch(kernel, blocks, job)`.
#pragma once

#include "../common/block.h"

namespace torchsar::cuda {

constexpr int kThreads = 128, kWarp = 32, kWarps = kThreads / kWarp;

// Splits a flat index into digits, fastest first.
struct Digits {
  int64_t rest;
  __device__ int64_t take(int64_t base) {
    const int64_t digit = rest % base;
    rest /= base;
    return digit;
  }
};

template <class T>
__device__ void add_atomically(Complex<T>& to, Complex<T> value) {
  atomicAdd(&to.re, value.re), atomicAdd(&to.im, value.im);
}

template <class T>
__device__ Complex<T> conjugate(Complex<T> z) {
  return {z.re, -z.im};
}

// exp(j pi x). The float version uses the special function unit, which is good to 5e-7 there.
__device__ inline Complex<double> device_phasor(double half_turns) {
  return phasor<double>(half_turns);
}
__device__ inline Complex<float> device_phasor(float half_turns) {
  Complex<float> z;
  __sincosf(3.14159265f * (half_turns - 2 * rintf(half_turns / 2)), &z.im, &z.re);
  return z;
}

// A phase that grows by a step per column. For float it counts 2^-32 turns in an integer, which
// wraps by itself and keeps float64 out of the inner loops.
template <class T>
struct Ramp {
  double start, step;
  __device__ static Ramp of(double turns, double slope) {
    return {wrap(2 * turns), wrap(2 * slope)};
  }
  __device__ Complex<T> at(int column) const { return phasor<T>(start + column * step); }
};

template <>
struct Ramp<float> {
  uint32_t start, step;
  __device__ static Ramp of(double turns, double slope) { return {fixed(turns), fixed(slope)}; }
  // Good for a few hundred columns, over which the step's rounding stays under float's.
  __device__ Complex<float> at(int column) const {
    return device_phasor(int32_t(start + column * step) * 0x1p-31f);
  }
  __device__ static uint32_t fixed(double turns) {
    return Nearest<double>(wrap(2 * turns) * 0x1p31).integer();
  }
};

// The first index of a sorted vector whose value exceeds `value`.
__device__ inline int64_t first_above(const View<int64_t, 1>& sorted, int64_t value) {
  int64_t low = 0, high = sorted.size[0];
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    if (sorted(middle) > value) high = middle;
    else low = middle + 1;
  }
  return low;
}

}  // namespace torchsar::cuda
