// Multiplies each row by a phase ramp in one pass.
// A ramp is a short fine table times one coarse phasor per run of it, each reduced in float64.
#pragma once

namespace torchsar::TORCHSAR_ISA {

template <class T>
void rotate_row(const Complex<T>* from, Complex<T>* to, int64_t count, double phase, double slope) {
  constexpr int kFine = 16, kCoarse = 64;
  alignas(64) Complex<T> fine[kFine], coarse[kCoarse];
#pragma omp simd
  for (int n = 0; n < kFine; ++n) fine[n] = phasor<T>(n * slope);
  for (int64_t start = 0; start < count; start += kFine * kCoarse) {
    const int runs = std::min<int64_t>(kCoarse, ceil_div(count - start, kFine));
    const double first = start - count / 2;
#pragma omp simd
    for (int run = 0; run < (runs + 7) / 8 * 8; ++run)
      coarse[run] = phasor<T>(phase + (first + run * kFine) * slope);
    for (int run = 0; run < runs; ++run) {
      const int64_t at = start + run * kFine;
      if (at + kFine > count) {
        for (int n = 0; n < count - at; ++n) to[at + n] = from[at + n] * (fine[n] * coarse[run]);
        break;
      }
      const Vector<T> z = repeat(coarse[run]), jz = times_j<T>(z);
#pragma GCC unroll 8
      for (int n = 0; n < kFine; n += kLanes<T> / 2) {
        const Vector<T> w = multiply(load(&fine[n].re), z, jz);
        store(to + at + n, multiply(load(&from[at + n].re), w, times_j<T>(w)));
      }
    }
  }
}

template <class T>
void run(const Rotate<T>& job) {
  const auto [rows, count] = job.source.size;
#pragma omp parallel for schedule(static) if (rows * count > kParallelWork)
  for (int64_t row = 0; row < rows; ++row)
    rotate_row(&job.source(row), &job.target(row), count, wrap(2 * job.phase(row)),
               wrap(2 * job.slope(row)));
}

}  // namespace torchsar::TORCHSAR_ISA
