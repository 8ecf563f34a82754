// Sums range profiles into pixels, and spreads pixels back over the profiles.
#pragma once

#include "table.h"

namespace torchsar::TORCHSAR_ISA {

constexpr int kLayerGroup = 8;  // layers that share one pass of the range arithmetic

// One thread's working set. It is too large for a stack, so it lives in a unique_ptr.
template <class T>
struct Imager {
  const Backproject<T>& job;
  Block<T> block;
  Sight<T> sight;
  Located<T> located;
  Table<T> table;
  Pixels<T> pixels[kLayerGroup];

  explicit Imager(const Backproject<T>& job) : job(job), table(job) {}

  // Calls visit(pulse, index in `sight`) with `located` set for that pulse.
  template <class Visit>
  TORCHSAR_INLINE void each_pulse(int64_t layer, int64_t begin, int64_t end, Visit visit) {
    for (int64_t first = begin; first < end; first += kSightPulses) {
      const int count = std::min<int64_t>(kSightPulses, end - first);
      sight.aim(job, block, first, count);
      for (int p = 0; p < count; ++p) {
        if (!sight.locate(job, block, first, p, located)) continue;
        // The block's bins are fetched a pulse early, where this pulse finds them.
        if (first + p + 1 < end)
          table.prefetch(&job.profiles(layer, block.node, first + p + 1), located);
        visit(first + p, p);
      }
    }
  }

  void load_pixels(int64_t layer, Pixels<T>& to) const {
    to.clear(block.pixels);
    block.each_value(job, layer,
                     [&](int n, Complex<T> value) { to.re[n] = value.re, to.im[n] = value.im; });
  }

  void form(int64_t layer, int count) {
    for (int l = 0; l < count; ++l) pixels[l].clear(block.pixels), block.prefetch(job, layer + l);
    each_pulse(layer, 0, job.profiles.size[2], [&](int64_t pulse, int) {
      for (int l = 0; l < count; ++l)
        table.read(&job.profiles(layer + l, block.node, pulse), located, block.pixels, pixels[l]);
    });
    for (int l = 0; l < count; ++l)
      block.each_value(job, layer + l, [&](int n, Complex<T>& value) {
        value += Complex<T>{pixels[l].re[n], pixels[l].im[n]};
      });
  }

  void project(int64_t layer, int count, int64_t begin, int64_t end) {
    for (int l = 0; l < count; ++l) load_pixels(layer + l, pixels[l]);
    each_pulse(layer, begin, end, [&](int64_t pulse, int) {
      for (int l = 0; l < count; ++l)
        table.spread(&job.profiles(layer + l, block.node, pulse), located, block.pixels, pixels[l]);
    });
  }
};

template <class T>
void run(const Backproject<T>& job) {
  const auto [layers, nodes, pulses, period] = job.profiles.size;
  const int64_t blocks = blocks_per_tile(job, job.block_rows);
  const int64_t pairs = layers * nodes * blocks * job.block_rows * kBlockColumns * pulses;
#pragma omp parallel if (pairs > kParallelWork)
  {
    const auto imager = std::make_unique<Imager<T>>(job);
    if (job.adjoint) {
      // A thread owns whole pulses, so the sums need no atomics and never depend on timing.
      const int64_t threads = omp_get_num_threads(), units = ceil_div(layers, kLayerGroup) * nodes;
      const int64_t parts = std::min(pulses, units >= 4 * threads ? 1 : threads);
#pragma omp for collapse(3) schedule(dynamic) nowait
      for (int64_t layer = 0; layer < layers; layer += kLayerGroup)
        for (int64_t node = 0; node < nodes; ++node)
          for (int64_t part = 0; part < parts; ++part)
            for (int64_t index = 0; index < blocks; ++index)
              if (imager->block.place(job, node, index))
                imager->project(layer, std::min<int64_t>(kLayerGroup, layers - layer),
                                part * pulses / parts, (part + 1) * pulses / parts);
    } else {
#pragma omp for collapse(3) schedule(guided) nowait
      for (int64_t layer = 0; layer < layers; layer += kLayerGroup)
        for (int64_t node = 0; node < nodes; ++node)
          for (int64_t index = 0; index < blocks; ++index)
            if (imager->block.place(job, node, index))
              imager->form(layer, std::min<int64_t>(kLayerGroup, layers - layer));
    }
  }
}

}  // namespace torchsar::TORCHSAR_ISA
