// What formulas need in order to compile for both a host and a device.
#pragma once

#ifdef __CUDACC__
#define TORCHSAR_INLINE __host__ __device__ __forceinline__
#else
#define TORCHSAR_INLINE inline __attribute__((always_inline))
#endif

namespace torchsar {

// The layout of torch's complex types, with none of std::complex's checks for infinity.
template <class T>
struct Complex {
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
