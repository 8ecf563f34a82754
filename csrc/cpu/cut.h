// Cuts each child's tapered strip of bins out of its parent's periodic range profile.
#pragma once

#include "pad.h"

namespace torchsar::TORCHSAR_ISA {

template <class T>
void cut_strip(const Cut<T>& job, int64_t layer, int64_t child, int64_t p) {
  const int64_t period = job.profiles.size[3], count = job.strips.size[3];
  Complex<T>* profile = &job.profiles(layer, job.parent(child), p);
  Complex<T>* strip = &job.strips(layer, child, p);
  const Complex<T> turn = phasor<T>((job.adjoint ? -2 : 2) * job.phase(child, p));
  // Both arrays wrap round, so the strip is copied in runs that end where either does.
  int64_t bin = modulo(modulo(job.center(child, p), period) - count / 2, period);
  int64_t slot = (count - count / 2) % count;
  for (int64_t left = count; left > 0;) {
    const int64_t length = std::min({left, period - bin, count - slot});
    const T* taper = job.taper.data + slot;
    if (job.adjoint) weigh(profile + bin, strip + slot, taper, turn, length, true);
    else weigh(strip + slot, profile + bin, taper, turn, length, false);
    bin = modulo(bin + length, period), slot = modulo(slot + length, count), left -= length;
  }
}

template <class T>
void run(const Cut<T>& job) {
  const auto [layers, children, pulses, count] = job.strips.size;
  // Siblings overlap in their parent's profile, so one thread takes all of a pulse's strips.
#pragma omp parallel for schedule(static) if (layers * children * pulses * count > kParallelWork)
  for (int64_t row = 0; row < layers * pulses; ++row)
    for (int64_t child = 0; child < children; ++child)
      cut_strip(job, row / pulses, child, row % pulses);
}

}  // namespace torchsar::TORCHSAR_ISA
