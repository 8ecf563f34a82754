// Multiplies each row by a phase ramp in one pass.
// A ramp is a short fine table times one coarse phasor per run of it, each reduced in float64.
#pragma once

namespace torchsar::TORCHSAR_ISA {

constexpr int kFine = 16;
constexpr int kRotatePhasors = 256;  // made at a time, for several rows if they are short

template <class T>
TORCHSAR_INLINE void rotate_row(const Complex<T>* from, Complex<T>* to, int64_t count,
                                const Complex<T>* fine, const Complex<T>* coarse) {
  constexpr int kStep = kLanes<T> / 2, kVectors = kFine / kStep;
  Vector<T> z[kVectors], jz[kVectors];
  for (int v = 0; v < kVectors; ++v) z[v] = load(&fine[v * kStep].re), jz[v] = times_j<T>(z[v]);
  for (; count >= kFine; count -= kFine, from += kFine, to += kFine, ++coarse) {
    const T cosine = coarse->re;
    const Vector<T> sine = coarse->im * repeat(Complex<T>{-1, 1});
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Vector<T> x = multiply(load(&from[v * kStep].re), z[v], jz[v]);
      store(to + v * kStep, x * cosine + shuffle<1, 0, 3, 2>(x) * sine);
    }
  }
  for (int n = 0; n < count; ++n) to[n] = from[n] * fine[n] * *coarse;
}

template <class T>
void run(const Rotate<T>& job) {
  const auto [rows, count] = job.source.size;
  const int runs =
      std::min<int64_t>(ceil_div(ceil_div(count, kFine), 4) * 4, kRotatePhasors - kFine);
  const int each = kFine + runs, group = kRotatePhasors / each;
#pragma omp parallel for collapse(2) schedule(static) if (rows * count > kParallelWork)
  for (int64_t first = 0; first < rows; first += group)
    for (int64_t start = 0; start < count; start += runs * kFine) {
      const int taken = std::min<int64_t>(group, rows - first);
      alignas(64) T angles[kRotatePhasors];
      alignas(64) Complex<T> phasors[kRotatePhasors];
      for (int row = 0; row < taken; ++row) {
        const double slope = wrap(2 * job.slope(first + row));
        const double phase = wrap(2 * job.phase(first + row)) + (start - count / 2) * slope;
        T *fine = angles + row * each, *coarse = fine + kFine;
#pragma omp simd
        for (int n = 0; n < kFine; ++n) fine[n] = wrap(n * slope);
#pragma omp simd simdlen(4)
        for (int n = 0; n < runs; ++n) coarse[n] = wrap(phase + n * (kFine * slope));
      }
#pragma omp simd
      for (int n = 0; n < taken * each; ++n) phasors[n] = phasor<T>(angles[n]);
      for (int row = 0; row < taken; ++row)
        rotate_row(&job.source(first + row, start), &job.target(first + row, start),
                   std::min<int64_t>(runs * kFine, count - start), phasors + row * each,
                   phasors + row * each + kFine);
    }
}

}  // namespace torchsar::TORCHSAR_ISA
