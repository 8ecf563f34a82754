// The schema of every native op. torchsar/backends/plain.py states what each one computes.
//
// A linear op reads `source` and writes `target`. With `adjoint` set it applies the conjugate
// transpose, so the two swap shapes, and it adds to `target` where the forward pass overwrites.
// Signals are [layers, nodes, pulses, frequencies]: layers share a geometry, and nodes are tiles.
#include <torch/csrc/stable/library.h>

STABLE_TORCH_LIBRARY(torchsar, m) {
  m.def("pad(Tensor source, Tensor(a!) target, Tensor? gain, Tensor weights, bool adjoint) -> ()");
  m.def(
      "cut(Tensor source, Tensor(a!) target, Tensor parent, Tensor center, Tensor phase, "
      "Tensor taper, bool adjoint) -> ()");
  m.def(
      "decimate(Tensor source, Tensor(a!) target, Tensor? gain, Tensor parent, Tensor phase, "
      "Tensor slope, Tensor order, Tensor first, Tensor weights, bool adjoint) -> ()");
  m.def(
      "backproject(Tensor source, Tensor(a!) target, Tensor tiles, Tensor reference, "
      "Tensor antennas, Tensor band, Tensor frame, Tensor? field, Tensor shear, Tensor kernel, "
      "int block_rows, float phase_error, bool adjoint) -> ()");
  m.def(
      "backproject_gradient(Tensor profiles, Tensor image, Tensor(a!) antennas_gradient, "
      "Tensor(b!) reference_gradient, Tensor(c!)? points_gradient, Tensor tiles, Tensor reference, "
      "Tensor antennas, Tensor band, Tensor frame, Tensor? field, Tensor shear, Tensor kernel, "
      "int block_rows, float phase_error) -> ()");
  m.def("rotate(Tensor source, Tensor(a!) target, Tensor phase, Tensor slope) -> ()");

  m.def("use_huge_pages(Tensor(a!) fresh) -> ()");
  m.def("simd_levels() -> int");
  m.def("select_simd(int level) -> int");
}
