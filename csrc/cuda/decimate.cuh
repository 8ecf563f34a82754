// Decimation with its ramp. A thread takes one frequency, and keeps a group of output rows in
// registers while the input rows stream past it. The band's weights wait in shared memory.
#pragma once

#include "threads.cuh"

namespace torchsar::cuda {

template <class T>
constexpr int kGroup = 64 / sizeof(T);  // output rows
constexpr int kBandRows = 32;           // input rows whose weights are staged at a time

template <class T>
struct Band {
  alignas(16) T weights[kBandRows][kGroup<T>];
  Ramp<T> ramps[kBandRows];

  // Stages the weights from input rows `begin` on to output rows `out` on.
  __device__ void stage(const Decimate<T>& job, int64_t begin, int64_t end, int64_t out) {
    for (int n = threadIdx.x; n < kBandRows * kGroup<T>; n += kThreads) {
      const int64_t from = begin + n / kGroup<T>, to = out + n % kGroup<T>;
      const int64_t p = job.adjoint ? to : from;
      T weight = 0;
      if (from < end && p < job.weights.size[0]) {
        const int64_t tap = (job.adjoint ? from : to) - job.first(p);
        if (tap >= 0 && tap < job.weights.size[1]) weight = job.weights(p, tap);
      }
      weights[n / kGroup<T>][n % kGroup<T>] = weight;
    }
  }

  // Stages the ramps of pulses `begin` on, starting at `column`.
  __device__ void stage_ramps(const Decimate<T>& job, int64_t child, int64_t begin, int64_t end,
                              int64_t column) {
    const int64_t p = begin + threadIdx.x;
    if (threadIdx.x >= kBandRows || p >= end) return;
    ramps[threadIdx.x] =
        Ramp<T>::of(job.phase(child, p) + column * job.slope(child, p), job.slope(child, p));
  }

  __device__ void add(int row, Complex<T> value, Complex<T> (&sums)[kGroup<T>]) const {
#pragma unroll
    for (int k = 0; k < kGroup<T>; ++k) sums[k] += value * weights[row][k];
  }
};

// Siblings are the fastest digit of a block's index, so that they find their parent in the cache.
template <class T>
__global__ void __launch_bounds__(kThreads) decimate_kernel(const Decimate<T> job) {
  __shared__ Band<T> band;
  __shared__ int64_t rows[kBandRows];
  __shared__ T gains[kBandRows];
  const int64_t kept = job.children.size[2], columns = job.children.size[3];
  Digits index{blockIdx.x};
  const int64_t child = index.take(job.children.size[1]), parent = job.parent(child);
  const int64_t out = index.take(ceil_div(kept, kGroup<T>)) * kGroup<T>;
  const int64_t start = index.take(ceil_div(columns, kThreads)) * kThreads, layer = index.rest;
  const int64_t column = lesser<int64_t>(start + threadIdx.x, columns - 1);
  const Complex<T>* source = &job.parents(layer, parent, 0, column);

  Complex<T> sums[kGroup<T>] = {};
  const int64_t end = first_above(job.first, out + kGroup<T> - 1);
  for (int64_t begin = first_above(job.first, out - job.weights.size[1]); begin < end;
       begin += kBandRows) {
    const int count = lesser<int64_t>(kBandRows, end - begin);
    band.stage(job, begin, end, out), band.stage_ramps(job, child, begin, end, start);
    if (int(threadIdx.x) < count) {
      const int64_t row = job.order(begin + threadIdx.x);
      rows[threadIdx.x] = row * job.parents.stride[2];
      gains[threadIdx.x] = job.gain ? job.gain(parent, row) : 1;
    }
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < count; ++i)
      band.add(i, source[rows[i]] * band.ramps[i].at(threadIdx.x) * gains[i], sums);
    __syncthreads();
  }
#pragma unroll
  for (int k = 0; k < kGroup<T>; ++k)
    if (out + k < kept && start + threadIdx.x < columns)
      job.children(layer, child, out + k, column) = sums[k];
}

// A block owns a group of one parent's pulses and visits all its children, so it needs no atomics.
template <class T>
__global__ void __launch_bounds__(kThreads) decimate_adjoint_kernel(const Decimate<T> job) {
  __shared__ Band<T> band;
  const int64_t pulses = job.parents.size[2], columns = job.parents.size[3];
  Digits index{blockIdx.x};
  const int64_t out = index.take(ceil_div(pulses, kGroup<T>)) * kGroup<T>;
  const int64_t start = index.take(ceil_div(columns, kThreads)) * kThreads;
  const int64_t parent = index.take(job.parents.size[1]), layer = index.rest;
  const int64_t column = lesser<int64_t>(start + threadIdx.x, columns - 1);
  const int64_t out_end = lesser<int64_t>(out + kGroup<T>, pulses);
  const int64_t end = job.first(out_end - 1) + job.weights.size[1];

  Complex<T> totals[kGroup<T>] = {};
  const int64_t end_child = first_above(job.parent, parent);
  for (int64_t child = first_above(job.parent, parent - 1); child < end_child; ++child) {
    Complex<T> sums[kGroup<T>] = {};
    for (int64_t begin = job.first(out); begin < end; begin += kBandRows) {
      __syncthreads();
      band.stage(job, begin, end, out), band.stage_ramps(job, child, out, out_end, start);
      __syncthreads();
      const int count = lesser<int64_t>(kBandRows, end - begin);
#pragma unroll 4
      for (int i = 0; i < count; ++i)
        band.add(i, job.children(layer, child, begin + i, column), sums);
    }
#pragma unroll
    for (int k = 0; k < kGroup<T>; ++k)
      if (out + k < pulses) totals[k] += sums[k] * conjugate(band.ramps[k].at(threadIdx.x));
  }
#pragma unroll
  for (int k = 0; k < kGroup<T>; ++k)
    if (out + k < pulses && start + threadIdx.x < columns) {
      const int64_t row = job.order(out + k);
      job.parents(layer, parent, row, column) +=
          totals[k] * T(job.gain ? job.gain(parent, row) : 1);
    }
}

template <class T>
void run(const Decimate<T>& job) {
  const auto [layers, nodes, rows, columns] = (job.adjoint ? job.parents : job.children).size;
  const int64_t blocks = layers * nodes * ceil_div(rows, kGroup<T>) * ceil_div(columns, kThreads);
  launch(job.adjoint ? decimate_adjoint_kernel<T> : decimate_kernel<T>, blocks, job);
}

}  // namespace torchsar::cuda
