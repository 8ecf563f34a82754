// Weights a spectrum and zero-pads it, with its centre sample first, ready for an inverse FFT.
#pragma once

namespace torchsar::TORCHSAR_ISA {

// to = from * weights * gain, or += in the adjoint.
template <class T>
TORCHSAR_INLINE void weigh(Complex<T>* __restrict to, const Complex<T>* from, const T* weights,
                           Complex<T> gain, int64_t count, bool add) {
  if (add) {
    for (int64_t n = 0; n < count; ++n) to[n] += from[n] * gain * weights[n];
  } else {
    for (int64_t n = 0; n < count; ++n) to[n] = from[n] * gain * weights[n];
  }
}

template <class T>
void run(const Pad<T>& job) {
  const auto [layers, nodes, pulses, count] = job.spectrum.size;
  const int64_t length = job.padded.size[3], rows = layers * nodes * pulses;
  const int64_t below = count / 2, above = count - below;
#pragma omp parallel for schedule(static) if (rows * length > kParallelWork)
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t p = row % pulses, node = row / pulses % nodes, layer = row / pulses / nodes;
    Complex<T>*spectrum = &job.spectrum(layer, node, p), *padded = &job.padded(layer, node, p);
    const Complex<T> gain{T(job.gain ? job.gain(node, p) : 1), 0};
    const T* weights = job.weights.data;
    if (job.adjoint) {
      weigh(spectrum, padded + length - below, weights, gain, below, true);
      weigh(spectrum + below, padded, weights + below, gain, above, true);
    } else {
      weigh(padded, spectrum + below, weights + below, gain, above, false);
      std::memset(padded + above, 0, (length - count) * sizeof *padded);
      weigh(padded + length - below, spectrum, weights, gain, below, false);
    }
  }
}

}  // namespace torchsar::TORCHSAR_ISA
