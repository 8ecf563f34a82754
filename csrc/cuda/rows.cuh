// The single passes: pad and cut, which stand on either side of cuFFT, and rotate.
// A warp takes a stretch of one row, so that what is per row is worked out once for many samples.
#pragma once

#include "threads.cuh"

namespace torchsar::cuda {

constexpr int kStretch = 256;

// The columns that this thread takes, in rows of `length`.
struct Stretch {
  int64_t start, begin, end;
  Digits row;

  __device__ explicit Stretch(int64_t length)
      : row{int64_t(blockIdx.x) * kWarps + threadIdx.x / kWarp} {
    start = row.take(ceil_div(length, kStretch)) * kStretch;
    begin = start + threadIdx.x % kWarp, end = lesser(start + kStretch, length);
  }
  static int64_t blocks(int64_t rows, int64_t length) {
    return ceil_div(rows * ceil_div(length, kStretch), kWarps);
  }
};

template <class T>
__global__ void pad_kernel(const Pad<T> job) {
  const int64_t count = job.spectrum.size[3], length = job.padded.size[3], below = count / 2;
  Stretch mine(length);
  const int64_t p = mine.row.take(job.padded.size[2]), node = mine.row.take(job.padded.size[1]);
  if (mine.row.rest >= job.padded.size[0]) return;
  Complex<T>* spectrum = &job.spectrum(mine.row.rest, node, p);
  Complex<T>* padded = &job.padded(mine.row.rest, node, p);
  const T gain = job.gain ? job.gain(node, p) : 1;
  for (int64_t slot = mine.begin; slot < mine.end; slot += kWarp) {
    const int64_t n = slot + below < length ? slot + below : slot + below - length;
    if (!job.adjoint)
      padded[slot] = n < count ? spectrum[n] * (gain * job.weights.data[n]) : Complex<T>{};
    else if (n < count) spectrum[n] += padded[slot] * (gain * job.weights.data[n]);
  }
}

template <class T>
__global__ void cut_kernel(const Cut<T> job) {
  const int64_t period = job.profiles.size[3], count = job.strips.size[3];
  Stretch mine(count);
  const int64_t p = mine.row.take(job.strips.size[2]), child = mine.row.take(job.strips.size[1]);
  if (mine.row.rest >= job.strips.size[0]) return;
  Complex<T>* profile = &job.profiles(mine.row.rest, job.parent(child), p);
  Complex<T>* strip = &job.strips(mine.row.rest, child, p);
  const Complex<T> turn = device_phasor(T(wrap(2 * job.phase(child, p))));
  const int64_t center = modulo(job.center(child, p), period);
  for (int64_t slot = mine.begin; slot < mine.end; slot += kWarp) {
    const int64_t bin = center + (slot < count - count / 2 ? slot : slot - count);
    Complex<T>& value = profile[modulo(bin < period ? bin : bin - period, period)];
    // Siblings overlap in their parent's profile.
    if (job.adjoint) add_atomically(value, strip[slot] * conjugate(turn) * job.taper.data[slot]);
    else strip[slot] = value * turn * job.taper.data[slot];
  }
}

template <class T>
__global__ void rotate_kernel(const Rotate<T> job) {
  const int64_t count = job.source.size[1];
  const Stretch mine(count);
  const int64_t row = mine.row.rest;
  if (row >= job.source.size[0]) return;
  const double slope = wrap(2 * job.slope(row)) / 2, phase = wrap(2 * job.phase(row)) / 2;
  const auto ramp = Ramp<T>::of(phase + (mine.start - count / 2) * slope, slope);
  for (int64_t n = mine.begin; n < mine.end; n += kWarp)
    (&job.target(row))[n] = (&job.source(row))[n] * ramp.at(n - mine.start);
}

template <class T>
int64_t blocks_for(const Signal<T>& signal) {
  return Stretch::blocks(signal.size[0] * signal.size[1] * signal.size[2], signal.size[3]);
}

template <class T>
void run(const Pad<T>& job) {
  launch(pad_kernel<T>, blocks_for(job.padded), job);
}

template <class T>
void run(const Cut<T>& job) {
  launch(cut_kernel<T>, blocks_for(job.strips), job);
}

template <class T>
void run(const Rotate<T>& job) {
  launch(rotate_kernel<T>, Stretch::blocks(job.source.size[0], job.source.size[1]), job);
}

}  // namespace torchsar::cuda
