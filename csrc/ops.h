// The schema and the entry point of every op, for any device.
// torchsar/backends/plain.py states what each one computes.
//
// A linear op reads `source` and writes `target`. With `adjoint` set it applies the conjugate
// transpose, so the two swap shapes, and it adds to `target` where the forward pass overwrites.
// Signals are [layers, nodes, pulses, frequencies]: layers share a geometry, and nodes are tiles.
#pragma once

#include <torch/csrc/stable/library.h>

#include "arguments.h"

namespace torchsar {

template <class Library>
void define_ops(Library& m) {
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
      "int tile_rows, int tile_columns, int block_rows, float phase_error, float overhang, "
      "bool adjoint) -> ()");
  m.def(
      "backproject_gradient(Tensor profiles, Tensor image, Tensor(a!) antennas_gradient, "
      "Tensor(b!) reference_gradient, Tensor(c!)? points_gradient, Tensor tiles, Tensor reference, "
      "Tensor antennas, Tensor band, Tensor frame, Tensor? field, Tensor shear, Tensor kernel, "
      "int tile_rows, int tile_columns, int block_rows, float phase_error, float overhang) -> ()");
  m.def("rotate(Tensor source, Tensor(a!) target, Tensor phase, Tensor slope) -> ()");
  m.def(
      "resample(Tensor source, Tensor(a!) target, Tensor along, Tensor place, Tensor? ramp, "
      "Tensor? gain, Tensor? weights, Tensor kernel, bool adjoint) -> ()");
  m.def(
      "sample(Tensor source, Tensor(a!) target, Tensor tiles, Tensor probes, Tensor mix, "
      "Tensor frame, Tensor? field, Tensor shear, Tensor kernel, Tensor gain, int tile_rows, "
      "int tile_columns, int block_rows, bool adjoint) -> ()");
}

// `Device::run(signal, job)` runs a job where `signal` lives.
template <class Device>
struct Ops {
  template <class Library>
  static void implement(Library& m) {
    m.impl("pad", TORCH_BOX(&pad));
    m.impl("cut", TORCH_BOX(&cut));
    m.impl("decimate", TORCH_BOX(&decimate));
    m.impl("backproject", TORCH_BOX(&backproject));
    m.impl("backproject_gradient", TORCH_BOX(&backproject_gradient));
    m.impl("rotate", TORCH_BOX(&rotate));
    m.impl("resample", TORCH_BOX(&resample));
    m.impl("sample", TORCH_BOX(&sample));
  }

  // `build` makes the job from the checks for `signal`'s device and real type.
  template <class Build>
  static void launch(const Tensor& signal, Build build) {
    if (signal.scalar_type() == ScalarType::ComplexDouble)
      Device::run(signal, build(Arguments<double>(signal)));
    else Device::run(signal, build(Arguments<float>(signal)));
  }

  static void pad(Tensor source, Tensor target, MaybeTensor gain, Tensor weights, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) { return in.pad(source, target, gain, weights, adjoint); });
  }

  static void cut(Tensor source, Tensor target, Tensor parent, Tensor center, Tensor phase,
                  Tensor taper, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) {
      return in.cut(source, target, parent, center, phase, taper, adjoint);
    });
  }

  static void decimate(Tensor source, Tensor target, MaybeTensor gain, Tensor parent, Tensor phase,
                       Tensor slope, Tensor order, Tensor first, Tensor weights, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) {
      return in.decimate(source, target, gain, parent, phase, slope, order, first, weights,
                         adjoint);
    });
  }

  static void backproject(Tensor source, Tensor target, Tensor tiles, Tensor reference,
                          Tensor antennas, Tensor band, Tensor frame, MaybeTensor field,
                          Tensor shear, Tensor kernel, int64_t tile_rows, int64_t tile_columns,
                          int64_t block_rows, double phase_error, double overhang, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) {
      return in.backproject(in.canvas(source, target, tiles, frame, field, shear, tile_rows,
                                      tile_columns, block_rows),
                            source, reference, antennas, band, kernel, phase_error, overhang,
                            adjoint);
    });
  }

  static void backproject_gradient(Tensor profiles, Tensor image, Tensor antennas_gradient,
                                   Tensor reference_gradient, MaybeTensor points_gradient,
                                   Tensor tiles, Tensor reference, Tensor antennas, Tensor band,
                                   Tensor frame, MaybeTensor field, Tensor shear, Tensor kernel,
                                   int64_t tile_rows, int64_t tile_columns, int64_t block_rows,
                                   double phase_error, double overhang) {
    launch(profiles, [&](const auto& in) {
      const auto canvas = in.canvas(profiles, image, tiles, frame, field, shear, tile_rows,
                                    tile_columns, block_rows);
      return in.gradient(in.backproject(canvas, profiles, reference, antennas, band, kernel,
                                        phase_error, overhang, false),
                         antennas_gradient, reference_gradient, points_gradient);
    });
  }

  static void rotate(Tensor source, Tensor target, Tensor phase, Tensor slope) {
    launch(source, [&](const auto& in) { return in.rotate(source, target, phase, slope); });
  }

  static void resample(Tensor source, Tensor target, Tensor along, Tensor place, MaybeTensor ramp,
                       MaybeTensor gain, MaybeTensor weights, Tensor kernel, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) {
      return in.resample(source, target, along, place, ramp, gain, weights, kernel, adjoint);
    });
  }

  static void sample(Tensor source, Tensor target, Tensor tiles, Tensor probes, Tensor mix,
                     Tensor frame, MaybeTensor field, Tensor shear, Tensor kernel, Tensor gain,
                     int64_t tile_rows, int64_t tile_columns, int64_t block_rows, bool adjoint) {
    if (adjoint) std::swap(source, target);
    launch(source, [&](const auto& in) {
      return in.sample(in.canvas(source, target, tiles, frame, field, shear, tile_rows,
                                 tile_columns, block_rows),
                       source, probes, mix, kernel, gain, adjoint);
    });
  }
};

}  // namespace torchsar
