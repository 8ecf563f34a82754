// Reads a range profile between its bins, and the transpose of that.
//
// The bins that a block touches are first expanded into one polynomial per cell. The filter is then
// paid once per bin, and each pixel costs a few adjacent loads and Horner's rule.
#pragma once

#include "sight.h"

namespace torchsar::TORCHSAR_ISA {

// One complex value per pixel of a block.
template <class T>
struct Pixels {
  alignas(64) T re[kMaxPixels], im[kMaxPixels];

  void clear(int count) { std::fill_n(re, count, T(0)), std::fill_n(im, count, T(0)); }
};

template <class T>
class Table {
 public:
  explicit Table(const Backproject<T>& job)
      : taps_(job.kernel.size[0]), terms_(job.kernel.size[2]), period_(job.profiles.size[3]) {
    for (int tap = 0; tap < taps_; ++tap)
      for (int n = 0; n < kTableRow; ++n)
        weights_[tap][n] = job.kernel(tap, n / 2 / terms_, n / 2 % terms_);
  }

  // Adds each pixel's value in the profile, turned by its phasor, to `sums`.
  void read(Complex<T>* profile, const Located<T>& at, int pixels, Pixels<T>& sums) {
    const Span span = cover(at, pixels);
    if (span.dense) {
      expand(window(profile, span.first, span.bins), ceil_div(span.bins, kUnroll) * kUnroll,
             rows());
    } else {
      for (int n = 0; n < at.cells; ++n)
        expand<1>(window(profile, first_tap(at, at.offset[n]), 1), 1, rows() + n * kTableRow);
    }
    if (at.shared) evaluate_shared(span, at, pixels, sums);
    else if (terms_ == 2) evaluate<1>(span, at, pixels, sums);
    else if (terms_ == 4) evaluate<2>(span, at, pixels, sums);
    else evaluate<4>(span, at, pixels, sums);
  }

  // The adjoint of `read`: adds the pixels' `values` to the profile.
  void spread(Complex<T>* profile, const Located<T>& at, int pixels, const Pixels<T>& values) {
    const Span span = cover(at, pixels);
    const int margin = taps_ - 1;
    std::fill_n(rows() - margin * kTableRow, (span.bins + 2 * margin + kUnroll) * kTableRow, T(0));
    if (at.shared) deposit_shared(span, at, pixels, values);
    else if (terms_ == 2) deposit<1>(span, at, pixels, values);
    else if (terms_ == 4) deposit<2>(span, at, pixels, values);
    else deposit<4>(span, at, pixels, values);
    if (span.dense) return fold(profile, span.first, span.bins + margin);
    for (int n = 0; n < at.cells; ++n) {
      const int64_t first = first_tap(at, at.offset[n]);
      for (int tap = 0; tap < taps_; ++tap)
        profile[modulo(first + tap, period_)] +=
            total(dot(rows() + n * kTableRow, tap, Vector<T>{}));
    }
  }

  // Starts fetching the first few cache lines that `read` would use.
  void prefetch(const Complex<T>* profile, const Located<T>& at) const {
    const int64_t first = first_tap(at, at.low);
    const int64_t count = std::min<int64_t>((at.high >> 4) - (at.low >> 4) + 2 * taps_, 128);
    for (int64_t n = 0; n < count; n += 64 / sizeof *profile)
      __builtin_prefetch(profile + first + n);
  }

 private:
  static constexpr int kVectors = kTableRow / kLanes<T>;
  static constexpr int kUnroll = 8 / kVectors;  // bins in flight, to hide the latency of the sums
  static constexpr int kMaxBins = 2 * kMaxPixels;

  // The table rows that a block needs. Pixels far apart get a row each, not the bins between them.
  struct Span {
    bool dense;
    int64_t first, bins;
    T* base;
    const int32_t* offset;
  };

  T* rows() { return table_ + kMaxTaps * kTableRow; }

  int64_t first_tap(const Located<T>& at, int32_t offset) const {
    return modulo(at.origin + (offset >> 4), period_);
  }

  Span cover(const Located<T>& at, int pixels) {
    static_assert(kTableRow == 1 << 4);
    const int64_t low = at.low >> 4, bins = (at.high >> 4) - low + 1;
    if (bins <= std::max(2 * pixels, 256))
      return {true, first_tap(at, at.low), bins, rows() - low * kTableRow, at.offset};
    for (int n = 0; n < at.cells; ++n)
      own_rows_[n] = n * kTableRow + (at.offset[n] & (kTableRow - 1));
    return {false, 0, at.cells, rows(), own_rows_};
  }

  // The bins that `count` rows are made from: in place, unless they wrap round the profile's end.
  const Complex<T>* window(const Complex<T>* profile, int64_t first, int64_t count) {
    count += taps_ + kUnroll;
    if (first + count <= period_) return profile + first;
    for (int64_t n = 0; n < count; first = 0) {
      const int64_t length = std::min(count - n, period_ - first);
      std::copy_n(profile + first, length, unwrapped_ + n);
      n += length;
    }
    return unwrapped_;
  }

  template <int Unroll = kUnroll>
  TORCHSAR_INLINE void expand(const Complex<T>* bins, int64_t count, T* to) const {
    for (int64_t b = 0; b < count; b += Unroll, to += Unroll * kTableRow) {
      Vector<T> sums[Unroll][kVectors] = {};
      for (int tap = 0; tap < taps_; ++tap)
#pragma GCC unroll 8
        for (int u = 0; u < Unroll; ++u)
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            sums[u][v] += repeat(bins[b + u + tap]) * load(weights_[tap] + v * kLanes<T>);
#pragma GCC unroll 8
      for (int n = 0; n < Unroll * kVectors; ++n)
        store(to + n * kLanes<T>, sums[n / kVectors][n % kVectors]);
    }
  }

  TORCHSAR_INLINE Vector<T> dot(const T* row, int tap, Vector<T> sum) const {
#pragma GCC unroll 4
    for (int n = 0; n < kTableRow; n += kLanes<T>) sum += load(row + n) * load(weights_[tap] + n);
    return sum;
  }

  static TORCHSAR_INLINE Complex<T> total(Vector<T> pairs) {
    const Vector<T, 4> two = sum_quads(pairs);
    return {two[0] + two[2], two[1] + two[3]};
  }

  // The transpose of `expand`, added to `count` bins of the profile.
  void fold(Complex<T>* profile, int64_t bin, int64_t count) {
    for (int64_t b = 0; b < count; b += kUnroll) {
      Vector<T> sums[kUnroll] = {};
      for (int tap = 0; tap < taps_; ++tap)
#pragma GCC unroll 8
        for (int u = 0; u < kUnroll; ++u)
          sums[u] = dot(rows() + (b + u - tap) * kTableRow, tap, sums[u]);
#pragma GCC unroll 8
      for (int u = 0; u < kUnroll; ++u) {
        profile[bin] += total(sums[u]);
        if (++bin == period_) bin = 0;
      }
    }
  }

  // A quad holds two terms, (re, im) each. Horner's rule in t^2 runs on quads as they were loaded.
  template <int Quads, int Lane>
  static TORCHSAR_INLINE Vector<T> horner(const T* base, const int32_t* offset, Vector<T> square) {
    Vector<T> sum = gather_quads(base + 4 * (Quads - 1), offset + Lane);
#pragma GCC unroll 4
    for (int q = Quads - 2; q >= 0; --q)
      sum =
          sum * shuffle<Lane, Lane, Lane, Lane>(square) + gather_quads(base + 4 * q, offset + Lane);
    return sum;
  }

  template <int Quads>
  static void evaluate(const Span& span, const Located<T>& at, int pixels, Pixels<T>& sums) {
    const T* base = span.base;
    const int32_t* offset = span.offset;
    Vector<T> v[4], t;
    const auto gather = [&](int n) __attribute__((always_inline)) {
      t = load(at.fraction + n);
      const Vector<T> square = t * t;
      v[0] = horner<Quads, 0>(base, offset + n, square);
      v[1] = horner<Quads, 1>(base, offset + n, square);
      v[2] = horner<Quads, 2>(base, offset + n, square);
      v[3] = horner<Quads, 3>(base, offset + n, square);
    };
    gather(0);
    for (int n = 0; n < pixels; n += kLanes<T>) {
      transpose(v);
      const Vector<T> re = v[0] + t * v[2], im = v[1] + t * v[3];
      if (n + kLanes<T> < pixels) gather(n + kLanes<T>);  // early, to overlap the sums below
      const Vector<T> cosine = load(at.cosine + n), sine = load(at.sine + n);
      store(sums.re + n, load(sums.re + n) + re * cosine - im * sine);
      store(sums.im + n, load(sums.im + n) + re * sine + im * cosine);
    }
  }

  template <int Quads, int Lane>
  static TORCHSAR_INLINE void powers(T* base, const int32_t* offset, Vector<T> value,
                                     Vector<T> square) {
#pragma GCC unroll 4
    for (int q = 0; q < Quads; ++q, value *= shuffle<Lane, Lane, Lane, Lane>(square))
      scatter_quads(base + 4 * q, offset + Lane, value);
  }

  template <int Quads>
  static void deposit(const Span& span, const Located<T>& at, int pixels, const Pixels<T>& values) {
    T* base = span.base;
    const int32_t* offset = span.offset;
    for (int n = 0; n < pixels; n += kLanes<T>, offset += kLanes<T>) {
      const Vector<T> t = load(at.fraction + n), square = t * t;
      const Vector<T> cosine = load(at.cosine + n), sine = load(at.sine + n);
      const Vector<T> x = load(values.re + n), y = load(values.im + n);
      const Vector<T> re = x * cosine + y * sine, im = y * cosine - x * sine;
      Vector<T> v[4] = {re, im, t * re, t * im};
      transpose(v);
      powers<Quads, 0>(base, offset, v[0], square), powers<Quads, 1>(base, offset, v[1], square);
      powers<Quads, 2>(base, offset, v[2], square), powers<Quads, 3>(base, offset, v[3], square);
    }
  }

  // Calls visit(offsets, first pixel, end) for each vector of columns in each group of rows.
  template <class Visit>
  static TORCHSAR_INLINE void each_group(const Span& span, int pixels, Visit visit) {
    constexpr int kGroup = kSharedRows * kBlockColumns;
    for (int top = 0; top < pixels; top += kGroup)
      for (int b = 0; b < kBlockColumns; b += kLanes<T>)
        visit(span.offset + top / kSharedRows + b, top + b, std::min(top + kGroup, pixels));
  }

  // A group's cubics are fetched and transposed once, and then stay in registers.
  static void evaluate_shared(const Span& span, const Located<T>& at, int pixels, Pixels<T>& sums) {
    each_group(span, pixels,
               [&](const int32_t* offset, int n, int end) __attribute__((always_inline)) {
                 Vector<T> c[2][4];
                 for (int q = 0; q < 2; ++q) {
                   for (int lane = 0; lane < 4; ++lane)
                     c[q][lane] = gather_quads(span.base + 4 * q, offset + lane);
                   transpose(c[q]);
                 }
                 for (; n < end; n += kBlockColumns) {
                   const Vector<T> t = load(at.fraction + n), square = t * t;
                   const Vector<T> re = (c[0][0] + t * c[0][2]) + square * (c[1][0] + t * c[1][2]);
                   const Vector<T> im = (c[0][1] + t * c[0][3]) + square * (c[1][1] + t * c[1][3]);
                   const Vector<T> cosine = load(at.cosine + n), sine = load(at.sine + n);
                   store(sums.re + n, load(sums.re + n) + re * cosine - im * sine);
                   store(sums.im + n, load(sums.im + n) + re * sine + im * cosine);
                 }
               });
  }

  static void deposit_shared(const Span& span, const Located<T>& at, int pixels,
                             const Pixels<T>& values) {
    each_group(span, pixels,
               [&](const int32_t* offset, int n, int end) __attribute__((always_inline)) {
                 Vector<T> c[2][4] = {};
                 for (; n < end; n += kBlockColumns) {
                   const Vector<T> t = load(at.fraction + n), square = t * t, cube = square * t;
                   const Vector<T> cosine = load(at.cosine + n), sine = load(at.sine + n);
                   const Vector<T> x = load(values.re + n), y = load(values.im + n);
                   const Vector<T> re = x * cosine + y * sine, im = y * cosine - x * sine;
                   c[0][0] += re, c[0][1] += im, c[0][2] += t * re, c[0][3] += t * im;
                   c[1][0] += square * re, c[1][1] += square * im, c[1][2] += cube * re,
                       c[1][3] += cube * im;
                 }
                 for (int q = 0; q < 2; ++q) {
                   transpose(c[q]);
                   for (int lane = 0; lane < 4; ++lane)
                     scatter_quads(span.base + 4 * q, offset + lane, c[q][lane]);
                 }
               });
  }

  const int taps_, terms_;
  const int64_t period_;
  alignas(64) T weights_[kMaxTaps][kTableRow];
  alignas(64) T table_[(kMaxBins + 2 * kMaxTaps + kUnroll) * kTableRow];
  alignas(64) int32_t own_rows_[kMaxPixels];
  Complex<T> unwrapped_[kMaxBins + kMaxTaps + kUnroll];
};

}  // namespace torchsar::TORCHSAR_ISA
