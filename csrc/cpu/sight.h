// Where each pixel of a block lies in a pulse's range profile, and the carrier's phase there.
//
// Range, phase and bin are taken in float64 once per block and pulse. The pixels then follow by the
// quickest of three methods that keeps the job's phase error:
//   march    the range is a parabola down each column, so the phasors follow by recurrence;
//   series   the range series, for each pixel;
//   closed   the closed form in float64, for blocks that are large against the wavelength or range.
#pragma once

#include "block.h"

namespace torchsar::TORCHSAR_ISA {

constexpr int kSightPulses = 32;
constexpr int kMarchRows = 18;  // shorter columns do not repay the start of a march
// Where rows run across the look, this many can share their middle's cubics.
constexpr int kSharedRows = 4;

// One pulse's reading positions. A cell is the part of a bin that one polynomial covers.
template <class T>
struct Located {
  bool shared;        // whether `offset` has one row for each group of kSharedRows
  int cells;          // how many offsets there are
  int64_t origin;     // the bin that cell 0 starts in
  int32_t low, high;  // the extremes of `offset`
  alignas(64) int32_t offset[kMaxPixels];  // the cell, times the reals that a cell takes
  alignas(64) T fraction[kMaxPixels];      // the position in the cell, from -1/2 to 1/2
  alignas(64) T cosine[kMaxPixels], sine[kMaxPixels];
};

// How a run of pulses sees a block's centre.
template <class T>
class Sight {
 public:
  using Column = double[kSightPulses];
  int legs;
  Column range[2], slope[2][4];  // per leg: r, and the coefficients that make g from the offsets

  void aim(const Backproject<T>& job, const Block<T>& block, int64_t first, int count) {
    legs = job.antennas.size[1], cells_ = job.kernel.size[1];
    allowed_ = job.phase_error * job.phase_error - kQuickPhasorError * kQuickPhasorError;
    const double* down = block.basis[0];
    sweep_ = std::sqrt((down[0] * down[0] + down[1] * down[1] + down[2] * down[2]) *
                       block.radius_squared);
    Column total = {}, slack = {}, bend = {};
    for (int leg = 0; leg < legs; ++leg) aim_leg(job, block, first, count, leg, total, slack, bend);
    const double* reference = &job.reference(block.node, first);
    const double *carrier = &job.band(block.item, 0, first),
                 *step = &job.band(block.item, 1, first);
    const double share = 1.0 / legs, period = job.profiles.size[3];
    const double taps = job.kernel.size[0];
#pragma GCC ivdep
    for (int p = 0; p < count; ++p) {
      const Reading at =
          reading(total[p] * share - reference[p], carrier[p], step[p], share, period, taps);
      half_turns_[p] = at.half_turns, half_turns_per_metre_[p] = at.half_turns_per_metre;
      bin_[p] = at.bin, bins_per_metre_[p] = at.bins_per_metre;
      const double k = at.wavenumber;
      series_variance_[p] = k * k * slack[p] * slack[p];
      march_variance_[p] = series_variance_[p] + k * k * bend[p] * bend[p];
    }
  }

  // Returns false, and leaves `out` alone, if the pulse's beam misses the block.
  bool locate(const Backproject<T>& job, const Block<T>& block, int64_t first, int p,
              Located<T>& out) const {
    Light<T> beam = {.even = true};
    if (job.has_beam()) beam = light(job, block, block.item, first + p, range[0][p]);
    if (beam.dark) return false;
    out.shared = cells_ == 2 && block.even && drift(p) * (kSharedRows - 1) / 2 < job.overhang;
    legs == 1 ? locate<1>(block, p, out) : locate<2>(block, p, out);
    if (!beam.even) shade(block, p, beam, out);
    return true;
  }

 private:
  // Bounds the cells between a pixel and the one below it.
  double drift(int p) const {
    double ahead = 0, turning = 0;
    for (int leg = 0; leg < legs; ++leg) ahead += slope[leg][0][p], turning += 4 * slope[leg][3][p];
    return (std::abs(ahead) + turning * sweep_) * std::abs(bins_per_metre_[p]) * cells_;
  }

  void shade(const Block<T>& block, int p, const Light<T> beam, Located<T>& out) const {
    T w[4];
    for (int k = 0; k < 4; ++k) w[k] = slope[0][k][p] / range[0][p];
    const auto& d = block.narrow;
#pragma omp simd
    for (int n = 0; n < block.pixels; ++n) {
      const T g = w[3] * d[3][n] + w[2] * d[2][n] + w[0] * d[0][n] + w[1] * d[1][n];
      const T weight = beam.weight(d[0][n], d[1][n], d[2][n], g);
      out.cosine[n] *= weight, out.sine[n] *= weight;
    }
  }

  // Adds the leg's range to `total`, the series' rms error in metres to `slack`, and the
  // parabola's to `bend`.
  void aim_leg(const Backproject<T>& job, const Block<T>& block, int64_t first, int count, int leg,
               Column& total, Column& slack, Column& bend) {
    const double* antenna[3];
    for (int x = 0; x < 3; ++x) antenna[x] = &job.antennas(block.item, leg, x, first);
    const double *down = block.basis[0], half = block.rows / 2;
    const double length =
        half * std::sqrt(down[0] * down[0] + down[1] * down[1] + down[2] * down[2]);
    constexpr double kRounding =
        (kFusedMultiplyAdd ? kFusedRounding : kUnfusedRounding) * std::numeric_limits<T>::epsilon();
    const Extent extent = block;
#pragma GCC ivdep
    for (int p = 0; p < count; ++p) {
      const Leg seen = see(extent, antenna[0][p], antenna[1][p], antenna[2][p]);
#pragma GCC unroll 4
      for (int k = 0; k < 4; ++k) slope[leg][k][p] = seen.slope[k];
      range[leg][p] = seen.range, total[p] += seen.range;
      slack[p] += seen.series_error(kRounding);
      // The cubic term, and the rounding of the step from row to row.
      const double inverse = 2 * seen.slope[3], angle = length * inverse;
      const double rise = std::abs(seen.slope[0]) * half + extent.radius_squared * inverse;
      bend[p] += rise * (0.14 * angle * angle + kRounding);
    }
  }

  template <int Legs>
  void locate(const Block<T>& block, int p, Located<T>& out) const {
    if (!(series_variance_[p] <= allowed_)) {
      alignas(64) double metres[kMaxPixels];
      find_ranges<Legs, false>(block.wide, 0, block.pixels, p, metres);
      find_phasors(metres, block.pixels, p, out, [](double angle) { return phasor<T>(angle); });
      return find_cells(metres, block.pixels, p, out);
    }
    alignas(64) T metres[kMaxPixels];
    if (block.even && block.rows >= kMarchRows && march_variance_[p] <= allowed_) {
      march<Legs>(block, p, metres, out);
    } else {
      find_ranges<Legs, true>(block.narrow, 0, block.pixels, p, metres);
      find_phasors(metres, block.pixels, p, out, [](T angle) { return quick_phasor(angle); });
    }
    find_cells(metres, block.pixels, p, out);
  }

  // The steps are separate loops, because one long chain would leave the vector units idle.

  // The sum over legs of R - r, for `count` pixels from `first`.
  template <int Legs, bool Series, class U>
  TORCHSAR_INLINE void find_ranges(const U (&d)[4][kMaxPixels], int first, int count, int p,
                                   U* metres) const {
    U w[Legs][4], r[Legs];
    for (int leg = 0; leg < Legs; ++leg) {
      for (int k = 0; k < 4; ++k) w[leg][k] = slope[leg][k][p];
      r[leg] = range[leg][p];
    }
    const U *a = d[0] + first, *b = d[1] + first, *c = d[2] + first, *square = d[3] + first;
#pragma omp simd
    for (int n = 0; n < count; ++n) {
      U sum = -0.0;
#pragma GCC unroll 2
      for (int leg = 0; leg < Legs; ++leg) {
        const U* v = w[leg];  // the smallest terms come first, so that they round least
        const U g = v[3] * square[n] + v[2] * c[n] + v[0] * a[n] + v[1] * b[n];
        if constexpr (Series) sum += range_series(g, -v[3], 2 * v[3] * v[3]);
        else sum += range_offset(g, r[leg]);
      }
      metres[n] = sum;
    }
  }

  template <class U, class Phasor>
  TORCHSAR_INLINE void find_phasors(const U* metres, int count, int p, Located<T>& out,
                                    Phasor turn) const {
    const U phase = half_turns_[p], rate = half_turns_per_metre_[p];
#pragma omp simd
    for (int n = 0; n < count; ++n) {
      const Complex<T> z = turn(phase + rate * metres[n]);
      out.cosine[n] = z.re, out.sine[n] = z.im;
    }
  }

  template <class U>
  TORCHSAR_INLINE void find_cells(const U* metres, int count, int p, Located<T>& out) const {
    const Nearest<double> whole(bin_[p]);
    out.origin = std::abs(bin_[p]) < 0x1p51 ? int64_t(whole.value()) : 0;
    const U start = (bin_[p] - whole.value()) * cells_ - 0.5, rate = bins_per_metre_[p] * cells_;
    const uint32_t cell_reals = kTableRow / cells_;
    int32_t low = INT32_MAX, high = INT32_MIN;
    if (out.shared) {
      for (int top = 0; top < count; top += kSharedRows * kBlockColumns) {
        const int last = std::min(top + kSharedRows * kBlockColumns, count) - kBlockColumns;
        U first[kBlockColumns];
#pragma omp simd
        for (int b = 0; b < kBlockColumns; ++b) {
          const Nearest<U> nearest(start + rate / 2 * (metres[top + b] + metres[last + b]));
          out.offset[top / kSharedRows + b] = nearest.integer() * cell_reals;
          first[b] = start - nearest.value();
        }
        for (int row = top; row <= last; row += kBlockColumns)
#pragma omp simd
          for (int b = 0; b < kBlockColumns; ++b)
            out.fraction[row + b] = first[b] + rate * metres[row + b];
      }
    } else {
#pragma omp simd
      for (int n = 0; n < count; ++n) {
        const U x = start + rate * metres[n];
        const Nearest<U> nearest(x);
        out.offset[n] = nearest.integer() * cell_reals, out.fraction[n] = x - nearest.value();
      }
    }
    out.cells = out.shared ? ceil_div(count, kSharedRows * kBlockColumns) * kBlockColumns : count;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int n = 0; n < out.cells; ++n)
      low = lesser(low, out.offset[n]), high = greater(high, out.offset[n]);
    out.low = low, out.high = high;
  }

  // Fits each column's parabola through three rows, and walks from the middle one both ways.
  template <int Legs>
  TORCHSAR_INLINE void march(const Block<T>& block, int p, T* metres, Located<T>& out) const {
    constexpr int kWidth = kBlockColumns;
    const int before = block.rows / 2, after = block.rows - 1 - before;
    alignas(64) T first[kWidth], middle[kWidth], last[kWidth], step[kWidth], curve[kWidth];
    find_ranges<Legs, true>(block.narrow, 0, kWidth, p, first);
    find_ranges<Legs, true>(block.narrow, before * kWidth, kWidth, p, middle);
    find_ranges<Legs, true>(block.narrow, (block.rows - 1) * kWidth, kWidth, p, last);

    // Per column: the phasors of the middle row, of the slope there, and of the curvature.
    alignas(64) T angle[3 * kWidth], cosine[3 * kWidth], sine[3 * kWidth];
    const T phase = half_turns_[p], rate = half_turns_per_metre_[p];
    const T per_before = T(1) / before, per_after = T(1) / after,
            per_span = T(1) / (before + after);
#pragma omp simd
    for (int b = 0; b < kWidth; ++b) {
      const T rising = (last[b] - middle[b]) * per_after,
              risen = (middle[b] - first[b]) * per_before;
      curve[b] = (rising - risen) * per_span, step[b] = rising - curve[b] * after;
      angle[b] = phase + rate * middle[b];
      angle[kWidth + b] = rate * step[b], angle[2 * kWidth + b] = rate * curve[b];
    }
#pragma omp simd
    for (int n = 0; n < 3 * kWidth; ++n) {
      const Complex<T> z = phasor<T>(angle[n]);
      cosine[n] = z.re, sine[n] = z.im;
    }

    using V = Vector<T>;
    for (int b = 0; b < kWidth; b += kLanes<T>) {
      const auto at = [&](int k) __attribute__((always_inline)) {
        return Phasors{load(cosine + k * kWidth + b), load(sine + k * kWidth + b)};
      };
      const Phasors start = at(0), turn = at(1), bend = at(2);
      // Twice the curvature's phasor, less one: in that form its rounding does not build up.
      const Phasors change{-2 * bend.im * bend.im, 2 * bend.im * bend.re};
      const V center = load(middle + b), slant = load(step + b), bow = load(curve + b);
      Walker ahead{start, turn.times(bend), center, bow + slant};
      Walker behind{start, Phasors{turn.re, -turn.im}.times(bend), center, bow - slant};
      for (int a = 0; a < before; ++a) {
        ahead.write(before * kWidth + a * kWidth + b, metres, out);
        ahead.advance(change, bow + bow), behind.advance(change, bow + bow);
        behind.write((before - 1 - a) * kWidth + b, metres, out);
      }
      if (after == before) ahead.write((block.rows - 1) * kWidth + b, metres, out);
    }
  }

  struct Phasors {
    Vector<T> re, im;
    TORCHSAR_INLINE Phasors times(const Phasors& z) const {
      return {re * z.re - im * z.im, re * z.im + im * z.re};
    }
  };

  struct Walker {
    Phasors value, turn;
    Vector<T> metres, step;

    TORCHSAR_INLINE void advance(const Phasors& change, const Vector<T>& growth) {
      value = value.times(turn);
      turn = {turn.re + turn.re * change.re - turn.im * change.im,
              turn.im + turn.re * change.im + turn.im * change.re};
      metres += step, step += growth;
    }
    TORCHSAR_INLINE void write(int n, T* ranges, Located<T>& out) const {
      store(ranges + n, metres), store(out.cosine + n, value.re), store(out.sine + n, value.im);
    }
  };

  int cells_;
  double allowed_;  // phase variance
  double sweep_;    // a row's step times the block's radius
  Column half_turns_, half_turns_per_metre_, bin_, bins_per_metre_;
  Column series_variance_, march_variance_;
};

}  // namespace torchsar::TORCHSAR_ISA
