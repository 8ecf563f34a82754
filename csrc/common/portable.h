// What formulas need in order to compile for both a host and a device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TORCHSAR_INLINE __host__ __device__ __forceinline__
#define TORCHSAR_PAIRED(T) alignas(2 * sizeof(T))  // one load for both parts
#else
#define TORCHSAR_INLINE inline __attribute__((always_inline))
#define TORCHSAR_PAIRED(T)
#endif

namespace torchsar {

template <class T>
TORCHSAR_INLINE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TORCHSAR_INLINE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

TORCHSAR_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// The remainder that is never negative.
TORCHSAR_INLINE constexpr int64_t modulo(int64_t a, int64_t period) {
  if (a < 0) a += period;
  return a >= 0 && a < period ? a : (a % period + period) % period;
}

// The layout of torch's complex types, with none of std::complex's checks for infinity.
template <class T>
struct TORCHSAR_PAIRED(T) Complex {
  T re, im;
};

template <class T>
TORCHSAR_INLINE Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class T>
TORCHSAR_INLINE Complex<T> operator*(Complex<T> a, T scale) {
  return {a.re * scale, a.im * scale};
}

template <class T>
TORCHSAR_INLINE void operator+=(Complex<T>& a, Complex<T> b) {
  a.re += b.re;
  a.im += b.im;
}

}  // namespace torchsar
