// Reads rows between their cells, and the transpose of that.
//
// A vector holds one value from each of several rows. Neighbouring rows are read at nearly the same
// positions, so they share a window of cells, and nothing is gathered or scattered.
#pragma once

namespace torchsar::TORCHSAR_ISA {

template <class T, int Taps>
class Resampler {
  static constexpr int kRows = kLanes<T>, kChunk = 32, kReach = Taps / 2;
  using V = Vector<T>;
  struct Values {
    T re[kRows], im[kRows];
  };

 public:
  explicit Resampler(const Resample<T>& job)
      : job_(job), count_(job.raster.size[3]), storage_(count_ + Taps), cells_(storage_ + kReach) {
    std::copy_n(job.kernel.data, Taps, kernel_);
  }

  void run(int64_t layer, int64_t node, int64_t row) {
    node_ = node, row_ = row, rows_ = std::min<int64_t>(kRows, job_.raster.size[2] - row);
    Complex<T>*raster = &job_.raster(layer, node, row), *points = &job_.points(layer, node, row);
    if (job_.adjoint) {
      std::fill_n(cells_ - kReach, count_ + Taps, Values{});
    } else {
      read(raster, job_.raster.stride + 2, cells_, count_);
      weigh();
      each_wrapped([](Values& beyond, Values& within) { beyond = within; });
    }
    aim();
    for (int64_t first = 0; first < job_.points.size[3]; first += kChunk) {
      const int count = std::min<int64_t>(kChunk, job_.points.size[3] - first);
      Complex<T>* chunk = points + first * job_.points.stride[3];
      locate(first, count);
      if (job_.adjoint) {
        read(chunk, job_.points.stride + 2, values_, count);
        for (int n = 0; n < count; ++n) spread(n);
      } else {
        for (int n = 0; n < count; ++n) gather(n);
        write<false>(chunk, job_.points.stride + 2, values_, count);
      }
    }
    if (!job_.adjoint) return;
    each_wrapped([](Values& beyond, Values& within) {
      for (int r = 0; r < kRows; ++r) within.re[r] += beyond.re[r], within.im[r] += beyond.im[r];
    });
    weigh();
    write<true>(raster, job_.raster.stride + 2, cells_, count_);
  }

 private:
  // Calls visit(n, r, element) for `count` columns of this run's rows, in the memory's own order.
  template <class Visit>
  TORCHSAR_INLINE void each_element(Complex<T>* __restrict from, const int64_t* stride,
                                    int64_t count, Visit visit) const {
    const int64_t down = stride[0], across = stride[1];
    if (down == 1 && rows_ == kRows) {
      for (int64_t n = 0; n < count; ++n) {
        __builtin_prefetch(from + (n + 8) * across);
#pragma omp simd
        for (int r = 0; r < kRows; ++r) visit(n, r, from[n * across + r]);
      }
    } else {
      for (int64_t first = 0; first < count; first += kChunk)
        for (int r = 0; r < rows_; ++r)
          for (int64_t n = first; n < std::min(first + kChunk, count); ++n)
            visit(n, r, from[n * across + r * down]);
    }
  }

  void read(Complex<T>* from, const int64_t* stride, Values* __restrict to, int64_t count) const {
    if (rows_ < kRows) std::fill_n(to, count, Values{});
    each_element(from, stride, count,
                 [=](int64_t n, int r, const Complex<T>& z)
                     __attribute__((always_inline)) { to[n].re[r] = z.re, to[n].im[r] = z.im; });
  }

  template <bool Add>
  void write(Complex<T>* to, const int64_t* stride, const Values* __restrict from,
             int64_t count) const {
    each_element(to, stride, count,
                 [=](int64_t n, int r, Complex<T>& z) __attribute__((always_inline)) {
                   if constexpr (Add) z.re += from[n].re[r], z.im += from[n].im[r];
                   else z.re = from[n].re[r], z.im = from[n].im[r];
                 });
  }

  void weigh() {
    if (!job_.weights) return;
    for (int n = 0; n < count_; ++n) {
      const T weight = job_.weights.data[n];
      store(cells_[n].re, load(cells_[n].re) * weight);
      store(cells_[n].im, load(cells_[n].im) * weight);
    }
  }

  // Calls visit(beyond, within) for each cell past an end, and the one that it stands for.
  template <class Visit>
  void each_wrapped(Visit visit) {
    for (int k = 0; k < kReach; ++k)
      for (const int n : {-1 - k, count_ + k}) visit(cells_[n], cells_[modulo(n, count_)]);
  }

  // Lanes past the last row repeat it, which keeps the window narrow.
  void aim() {
    for (int r = 0; r < kRows; ++r) {
      const int64_t row = row_ + std::min(r, rows_ - 1);
      for (int k = 0; k < 2; ++k) {
        place_[k][r] = job_.place(node_, k, row);
        ramp_[k][r] = job_.ramp ? 2 * job_.ramp(node_, k, row) : 0;
      }
      gain_[r] = job_.gain ? job_.gain(node_, row) : 1;
    }
  }

  void locate(int64_t first, int count) {
    alignas(64) double along[kChunk][kRows];
    const double* table = &job_.along(node_, row_, first);
    const int64_t down = job_.along.stride[1], across = job_.along.stride[2];
    if (down == 0) {
      for (int n = 0; n < count; ++n) std::fill_n(along[n], kRows, table[n * across]);
    } else {
      for (int r = 0; r < kRows; ++r)
        for (int n = 0; n < count; ++n)
          along[n][r] = table[std::min(r, rows_ - 1) * down + n * across];
    }
    const double last = count_ * (1 - 0x1p-52);
    for (int n = 0; n < count; ++n) {
#pragma omp simd
      for (int r = 0; r < kRows; ++r) {
        const double position = place_[0][r] + place_[1][r] * along[n][r];
        const double above = position > 0 ? position : 0, kept = above < last ? above : last;
        cell_[n][r] = int32_t(kept), fraction_[n][r] = kept - cell_[n][r];
        scale_[n].re[r] = kept == position ? gain_[r] : 0;
      }
    }
    for (int n = 0; n < count; ++n)
      std::tie(low_[n], high_[n]) = extremes(load<int32_t, kRows>(cell_[n]));
    if (!job_.ramp) return;
    for (int n = 0; n < count; ++n) {
#pragma omp simd
      for (int r = 0; r < kRows; ++r)
        scale_[n].im[r] = wrap(ramp_[0][r] + ramp_[1][r] * along[n][r]);
    }
    for (int n = 0; n < count; ++n) {
#pragma omp simd
      for (int r = 0; r < kRows; ++r) {
        const Complex<T> z = phasor<T>(scale_[n].im[r]) * scale_[n].re[r];
        scale_[n].re[r] = z.re, scale_[n].im[r] = z.im;
      }
    }
  }

  // Calls visit(cell, weights) for every cell that point n of any row touches.
  template <class Visit>
  TORCHSAR_INLINE void each_tap(int n, Visit visit) {
    const auto cell = load<int32_t, kRows>(cell_[n]);
    const auto taps = [&]<int Count>(int first) __attribute__((always_inline)) {
      const V z = (__builtin_convertvector(first - cell, V) - load(fraction_[n])) * (T(1) / kReach);
      V y[Count];
      for (int k = 0; k < Count; ++k)
        y[k] = positive(1 - (z + T(k) / kReach) * (z + T(k) / kReach));
      bump(y, kernel_, Taps);
      for (int k = 0; k < Count; ++k) visit(cells_[first + k], y[k]);
    };
    const int low = low_[n], high = high_[n];
    if (high - low < kRows * Taps) {
      // There are 16 vector registers, and each chain takes two.
      constexpr int kAtOnce = Taps == 8 ? 4 : std::min(Taps, 6);
#pragma GCC unroll 2
      for (int k = 0; k < Taps; k += kAtOnce)
        taps.template operator()<kAtOnce>(low + 1 - kReach + k);
      for (int at = low + 1 + kReach; at <= high + kReach; ++at) taps.template operator()<1>(at);
      return;
    }
    // The rows lie far apart, so only the cells near one of them are visited.
    std::sort(cell_[n], cell_[n] + kRows);
    int at = -kReach;
    for (const int middle : cell_[n])
      for (at = std::max(at, middle + 1 - kReach); at <= middle + kReach; ++at)
        taps.template operator()<1>(at);
  }

  TORCHSAR_INLINE void gather(int n) {
    V re = {}, im = {};
    each_tap(n, [&](const Values& cell, V weight) __attribute__((always_inline)) {
      re += load(cell.re) * weight, im += load(cell.im) * weight;
    });
    const V cosine = load(scale_[n].re), sine = job_.ramp ? load(scale_[n].im) : V{};
    store(values_[n].re, re * cosine - im * sine), store(values_[n].im, re * sine + im * cosine);
  }

  TORCHSAR_INLINE void spread(int n) {
    const V cosine = load(scale_[n].re), sine = job_.ramp ? load(scale_[n].im) : V{};
    const V x = load(values_[n].re), y = load(values_[n].im);
    const V re = x * cosine + y * sine, im = y * cosine - x * sine;
    each_tap(n, [&](Values& cell, V weight) __attribute__((always_inline)) {
      store(cell.re, load(cell.re) + re * weight), store(cell.im, load(cell.im) + im * weight);
    });
  }

  const Resample<T>& job_;
  const int count_;
  const Scratch<Values> storage_;
  Values* const cells_;
  int64_t node_, row_;
  int rows_;
  T kernel_[Taps];
  alignas(64) double place_[2][kRows], ramp_[2][kRows], gain_[kRows];
  alignas(64) int32_t cell_[kChunk][kRows], low_[kChunk], high_[kChunk];
  alignas(64) T fraction_[kChunk][kRows];
  alignas(64) Values scale_[kChunk], values_[kChunk];
};

template <class T, int Taps>
void resample(const Resample<T>& job) {
  const auto [layers, nodes, rows, points] = job.points.size;
#pragma omp parallel if (layers * nodes * rows * points > kParallelWork / 4)
  {
    Resampler<T, Taps> resampler(job);
#pragma omp for collapse(3) schedule(static) nowait
    for (int64_t layer = 0; layer < layers; ++layer)
      for (int64_t node = 0; node < nodes; ++node)
        for (int64_t row = 0; row < rows; row += kLanes<T>) resampler.run(layer, node, row);
  }
}

template <class T>
void run(const Resample<T>& job) {
  for_taps(job.kernel.size[0], [&](auto taps) { resample<T, taps.value>(job); });
}

}  // namespace torchsar::TORCHSAR_ISA
