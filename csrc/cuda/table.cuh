// Reads range profiles between their bins through polynomials in shared memory, and the transpose.
// As on the CPU, the filter is paid once per bin. A block that spans more bins than fit goes
// straight to the profile.
#pragma once

#include "block.cuh"

namespace torchsar::cuda {

// The pulses that are in the table together: `count` from `first`, whose aim is the `aimed`-th.
struct Round {
  int64_t first;
  int aimed, count;
  int rows;  // per pulse, or zero if there is no table
};

template <class T, int Terms>
struct Table {
  static constexpr int kCells = kTableRow / 2 / Terms, kRows = 1280 / sizeof(T);
  struct alignas(16) Polynomial {
    Complex<T> terms[Terms];
  };
  T kernel[kMaxTaps][kCells * Terms];
  Polynomial cells[kRows * kCells];

  // Calls visit(round) on every thread, for rounds of at most `most` pulses.
  template <class Visit>
  __device__ void each_round(const Backproject<T>& job, Block<T>& block, int most, Visit visit) {
    for (int n = threadIdx.x; n < job.kernel.size[0] * kCells * Terms; n += kThreads)
      kernel[n / (kCells * Terms)][n % (kCells * Terms)] =
          job.kernel(n / (kCells * Terms), n / Terms % kCells, n % Terms);
    const int64_t pulses = job.profiles.size[2];
    for (int64_t first = 0; first < pulses; first += kAimedPulses<T>) {
      const int count = lesser<int64_t>(kAimedPulses<T>, pulses - first);
      const int bins = block.aim(job, first, count), rows = bins <= kRows ? bins : 0;
      const int step = rows ? lesser(most, kRows / rows) : most;
      for (int p = 0; p < count; p += step) {
        visit(Round{first + p, p, lesser(step, count - p), rows});
        __syncthreads();
      }
    }
  }

  // Fills the table. Every thread must call it.
  __device__ void expand(const Backproject<T>& job, const Block<T>& block, const Round& round) {
    for (int n = threadIdx.x; n < round.count * round.rows * kCells; n += kThreads)
      cells[n] =
          from_profile(job, block, round, n / (round.rows * kCells), n % (round.rows * kCells));
    __syncthreads();
  }

  // The value of the round's p-th profile at a spot, before its phasor.
  __device__ Complex<T> read(const Backproject<T>& job, const Block<T>& block, const Round& round,
                             int p, const Spot<T>& spot) const {
    const Polynomial cell = round.rows ? cells[slot(round, p, spot.cell)]
                                       : from_profile(job, block, round, p, spot.cell);
    Complex<T> value = cell.terms[Terms - 1];
#pragma unroll
    for (int k = Terms - 2; k >= 0; --k) value = value * spot.fraction, value += cell.terms[k];
    return value;
  }

  // Empties the table for `deposit`. Every thread must call it.
  __device__ void clear(const Round& round) {
    for (int n = threadIdx.x; n < round.count * round.rows * kCells; n += kThreads) cells[n] = {};
    __syncthreads();
  }

  // Adds sums of value times fraction^k to a cell of the round's p-th profile.
  __device__ void deposit(const Backproject<T>& job, const Block<T>& block, const Round& round,
                          int p, int cell, const Polynomial& moments) {
    if (round.rows) {
#pragma unroll
      for (int k = 0; k < Terms; ++k)
        add_atomically(cells[slot(round, p, cell)].terms[k], moments.terms[k]);
      return;
    }
    for (int tap = 0; tap < job.kernel.size[0]; ++tap)
      add_atomically(bin(job, block, round, p, bin_of(cell) + tap),
                     weigh(moments, tap, cell & (kCells - 1)));
  }

  // The transpose of `expand`. Every thread must call it.
  __device__ void fold(const Backproject<T>& job, const Block<T>& block, const Round& round) const {
    __syncthreads();
    const int taps = job.kernel.size[0], bins = round.rows ? round.rows + taps - 1 : 0;
    for (int n = threadIdx.x; n < round.count * bins; n += kThreads) {
      const int p = n / bins, to = n % bins;
      Complex<T> sum = {};
      for (int row = greater(0, to - taps + 1); row <= lesser(to, round.rows - 1); ++row)
        for (int part = 0; part < kCells; ++part)
          sum += weigh(cells[(p * round.rows + row) * kCells + part], to - row, part);
      add_atomically(bin(job, block, round, p, to), sum);
    }
  }

 private:
  __device__ static int bin_of(int cell) { return cell >> (kCells / 2); }  // of 1, 2 or 4 cells

  // The clamp matters only for geometry that is not finite.
  __device__ static int slot(const Round& round, int p, int cell) {
    return p * round.rows * kCells + lesser<unsigned>(cell, round.rows * kCells - 1);
  }

  __device__ static Complex<T>& bin(const Backproject<T>& job, const Block<T>& block,
                                    const Round& round, int p, int64_t index) {
    const int64_t period = job.profiles.size[3], at = block.aims[round.aimed + p].first_bin + index;
    return (&job.profiles(block.layer, block.node,
                          round.first + p))[modulo(at < period ? at : at - period, period)];
  }

  __device__ Polynomial from_profile(const Backproject<T>& job, const Block<T>& block,
                                     const Round& round, int p, int cell) const {
    Polynomial sum = {};
    for (int tap = 0; tap < job.kernel.size[0]; ++tap) {
      const Complex<T> value = bin(job, block, round, p, int64_t(bin_of(cell)) + tap);
#pragma unroll
      for (int k = 0; k < Terms; ++k)
        sum.terms[k] += value * kernel[tap][(cell & (kCells - 1)) * Terms + k];
    }
    return sum;
  }

  __device__ Complex<T> weigh(const Polynomial& moments, int tap, int part) const {
    Complex<T> sum = {};
#pragma unroll
    for (int k = 0; k < Terms; ++k) sum += moments.terms[k] * kernel[tap][part * Terms + k];
    return sum;
  }
};

}  // namespace torchsar::cuda
