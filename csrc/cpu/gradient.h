// Gradients for antennas, reference ranges and pixel positions: the forward loop with the
// reduction turned round.
//
// The pull of a pixel on a pulse is the derivative of the loss by their range R. Each position then
// takes the pulls along the unit look vectors, (centre - antenna + offset) / R. The centre's part
// is applied in float64, so that it still cancels against the reference range's gradient from
// orbit.
#pragma once

#include "backproject.h"

namespace torchsar::TORCHSAR_ISA {

template <class T>
class Differentiator {
 public:
  static constexpr int kSums = 7;  // per pulse: the reference range, then x, y, z of each leg

  explicit Differentiator(const Gradient<T>& job) : job_(job), imager_(job.forward) {}

  // Adds a block's share to `sums`, which is [pulses, kSums], and to the pixels' own gradients.
  void run(int64_t node, int64_t index, double* sums) {
    const Backproject<T>& forward = job_.forward;
    const Block<T>& block = imager_.block;
    if (!imager_.block.place(forward, node, index)) return;
    for (T* moment : moments_) std::fill_n(moment, block.pixels, T(0));
    for (int64_t layer = 0; layer < forward.profiles.size[0]; layer += kLayerGroup) {
      const int count = std::min<int64_t>(kLayerGroup, forward.profiles.size[0] - layer);
      for (int l = 0; l < count; ++l) imager_.load_pixels(layer + l, imager_.pixels[l]);
      imager_.each_pulse(layer, 0, forward.profiles.size[2], [&](int64_t pulse, int p) {
        find_pulls(layer, count, pulse);
        for (int leg = 0; leg < imager_.sight.legs; ++leg) {
          if (job_.points) resolve<true>(pulse, p, leg, sums + pulse * kSums);
          else resolve<false>(pulse, p, leg, sums + pulse * kSums);
        }
      });
    }
    if (!job_.points) return;
    block.each_pixel(forward, [&](int n, int64_t i, int64_t j) {
      for (int x = 0; x < 3; ++x) {
        double offset = 0;
        for (int k = 0; k < 3; ++k) offset += block.wide[k][n] * block.basis[k][x];
        job_.points(block.item, i, j, x) += moments_[x][n] + moments_[3][n] * offset;
      }
    });
  }

 private:
  void find_pulls(int64_t layer, int count, int64_t pulse) {
    const int pixels = imager_.block.pixels;
    std::fill_n(pulls_, pixels, T(0));
    for (int l = 0; l < count; ++l) {
      value_.clear(pixels);
      imager_.table.read(&job_.forward.profiles(layer + l, imager_.block.node, pulse),
                         imager_.located, pixels, value_);
      const Pixels<T>& weight = imager_.pixels[l];
#pragma omp simd
      for (int n = 0; n < pixels; ++n)  // Re(conj(weight) j value)
        pulls_[n] += weight.im[n] * value_.re[n] - weight.re[n] * value_.im[n];
    }
  }

  template <bool Points>
  void resolve(int64_t pulse, int p, int leg, double* sums) {
    const Block<T>& block = imager_.block;
    const Sight<T>& sight = imager_.sight;
    const double r = sight.range[leg][p], share = 1.0 / sight.legs;
    double look[3];
    T w[4], along[4] = {0, 0, 0, T(share / r)};
    for (int k = 0; k < 4; ++k) w[k] = sight.slope[leg][k][p] / r;
    for (int x = 0; x < 3; ++x) {
      look[x] = block.center[x] - job_.forward.antennas(block.item, leg, x, pulse);
      along[x] = look[x] * share / r;
    }
    const auto& d = block.narrow;
    T total = 0, excess = 0, a = 0, b = 0, c = 0;
#pragma omp simd reduction(+ : total, excess, a, b, c)
    for (int n = 0; n < block.pixels; ++n) {
      const T g = w[3] * d[3][n] + w[2] * d[2][n] + w[0] * d[0][n] + w[1] * d[1][n];
      const T extra = pulls_[n] * range_ratio_less_one(g), scaled = pulls_[n] + extra;
      total += pulls_[n], excess += extra;
      a += scaled * d[0][n], b += scaled * d[1][n], c += scaled * d[2][n];
      if constexpr (Points)
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k) moments_[k][n] += scaled * along[k];
    }
    sums[0] -= share * total;
    for (int x = 0; x < 3; ++x)
      sums[1 + 3 * leg + x] -=
          share / r * antenna_pull(block, x, look[x], double(total) + excess, a, b, c);
  }

  const Gradient<T>& job_;
  Imager<T> imager_;
  Pixels<T> value_;
  alignas(64) T pulls_[kMaxPixels];
  alignas(64) T moments_[4][kMaxPixels];  // per pixel: pulls times (centre - antenna) / R, and / R
};

template <class T>
void run(const Gradient<T>& job) {
  constexpr int kSums = Differentiator<T>::kSums;
  const auto [nodes, legs, axes, pulses] = job.antennas.size;
  const int64_t blocks = blocks_per_tile(job.forward, job.forward.block_rows);
  // Each part has its own sums, added in order, so the result never depends on timing.
  const int64_t parts = std::min(blocks, ceil_div(4 * omp_get_max_threads(), nodes));
  std::vector<double> sums(nodes * parts * pulses * kSums);
#pragma omp parallel if (nodes * parts > 1)
  {
    const auto worker = std::make_unique<Differentiator<T>>(job);
#pragma omp for schedule(dynamic) nowait
    for (int64_t unit = 0; unit < nodes * parts; ++unit)
      for (int64_t part = unit % parts, b = part * blocks / parts; b < (part + 1) * blocks / parts;
           ++b)
        worker->run(unit / parts, b, &sums[unit * pulses * kSums]);
  }
  const double* sum = sums.data();
  for (int64_t unit = 0; unit < nodes * parts; ++unit)
    for (int64_t p = 0; p < pulses; ++p, sum += kSums) {
      job.reference(unit / parts, p) += sum[0];
      for (int k = 0; k < 3 * legs; ++k) job.antennas(unit / parts, k / 3, k % 3, p) += sum[1 + k];
    }
}

}  // namespace torchsar::TORCHSAR_ISA
