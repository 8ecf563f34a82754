// Turns an op's tensors into jobs. Once a job is built, no kernel can leave its arrays.
// On a GPU the integer tables are taken on trust, since reading them would synchronize.
#pragma once

#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/util/Exception.h>

#include <array>
#include <optional>

#include "common/jobs.h"

namespace torchsar {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using MaybeTensor = std::optional<Tensor>;

template <class T>
constexpr ScalarType kType = ScalarType::Undefined;
template <>
constexpr ScalarType kType<int64_t> = ScalarType::Long;
template <>
constexpr ScalarType kType<float> = ScalarType::Float;
template <>
constexpr ScalarType kType<double> = ScalarType::Double;
template <>
constexpr ScalarType kType<Complex<float>> = ScalarType::ComplexFloat;
template <>
constexpr ScalarType kType<Complex<double>> = ScalarType::ComplexDouble;

constexpr int64_t kAny = -1;  // any size but zero
enum class Strides { kRowsAdjacent, kFree };

template <class T>
class Arguments {
 public:
  explicit Arguments(const Tensor& signal)
      : on_host_(signal.is_cpu()), device_(signal.get_device_index()) {}

  Pad<T> pad(const Tensor& spectrum, const Tensor& padded, const MaybeTensor& gain,
             const Tensor& weights, bool adjoint) const {
    const auto in = view<Complex<T>, 4>(spectrum, "spectrum", {kAny, kAny, kAny, kAny});
    const auto [layers, nodes, pulses, count] = in.size;
    const auto out = view<Complex<T>, 4>(padded, "padded", {layers, nodes, pulses, kAny});
    STD_TORCH_CHECK(out.size[3] >= count, "padded is shorter than the spectrum");
    return {in, out, view<double, 2>(gain, "gain", {nodes, pulses}),
            view<T, 1>(weights, "weights", {count}), adjoint};
  }

  Cut<T> cut(const Tensor& profiles, const Tensor& strips, const Tensor& parent,
             const Tensor& center, const Tensor& phase, const Tensor& taper, bool adjoint) const {
    const auto in = view<Complex<T>, 4>(profiles, "profiles", {kAny, kAny, kAny, kAny});
    const auto out = view<Complex<T>, 4>(strips, "strips", {in.size[0], kAny, in.size[2], kAny});
    const auto [layers, children, pulses, count] = out.size;
    return {in,
            out,
            indices(parent, "parent", children, in.size[1], true),
            view<int64_t, 2>(center, "center", {children, pulses}),
            view<double, 2>(phase, "phase", {children, pulses}),
            view<T, 1>(taper, "taper", {count}),
            adjoint};
  }

  Decimate<T> decimate(const Tensor& parents, const Tensor& children, const MaybeTensor& gain,
                       const Tensor& parent, const Tensor& phase, const Tensor& slope,
                       const Tensor& order, const Tensor& first, const Tensor& weights,
                       bool adjoint) const {
    const auto in = view<Complex<T>, 4>(parents, "parents", {kAny, kAny, kAny, kAny});
    const auto [layers, nodes, pulses, columns] = in.size;
    const auto out = view<Complex<T>, 4>(children, "children", {layers, kAny, kAny, columns});
    const auto taps = view<T, 2>(weights, "weights", {pulses, kAny});
    return {in,
            out,
            view<double, 2>(gain, "gain", {nodes, pulses}),
            indices(parent, "parent", out.size[1], nodes, true),
            view<double, 2>(phase, "phase", {out.size[1], pulses}),
            view<double, 2>(slope, "slope", {out.size[1], pulses}),
            indices(order, "order", pulses, pulses, false),
            indices(first, "first", pulses, out.size[2] - taps.size[1] + 1, true),
            taps,
            adjoint};
  }

  Rotate<T> rotate(const Tensor& source, const Tensor& target, const Tensor& phase,
                   const Tensor& slope) const {
    const auto in = view<Complex<T>, 2>(source, "source", {kAny, kAny});
    const auto [rows, count] = in.size;
    return {in, view<Complex<T>, 2>(target, "target", {rows, count}),
            view<double, 1>(phase, "phase", {rows}, Strides::kFree),
            view<double, 1>(slope, "slope", {rows}, Strides::kFree)};
  }

  Resample<T> resample(const Tensor& raster, const Tensor& points, const Tensor& along,
                       const Tensor& place, const MaybeTensor& ramp, const MaybeTensor& gain,
                       const MaybeTensor& weights, const Tensor& kernel, bool adjoint) const {
    constexpr Strides kFree = Strides::kFree;
    const auto in = view<Complex<T>, 4>(raster, "raster", {kAny, kAny, kAny, kAny}, kFree);
    const auto [layers, nodes, rows, cells] = in.size;
    const auto out = view<Complex<T>, 4>(points, "points", {layers, nodes, rows, kAny}, kFree);
    STD_TORCH_CHECK(cells < 1 << 30, "raster is too long");
    return {in,
            out,
            view<double, 3>(along, "along", {nodes, rows, out.size[3]}, kFree),
            view<double, 3>(place, "place", {nodes, 2, rows}, kFree),
            view<double, 3>(ramp, "ramp", {nodes, 2, rows}, kFree),
            view<double, 2>(gain, "gain", {nodes, rows}, kFree),
            view<T, 1>(weights, "weights", {cells}),
            bump(kernel),
            adjoint};
  }

  Canvas<T> canvas(const Tensor& signal, const Tensor& image, const Tensor& tiles,
                   const Tensor& frame, const MaybeTensor& field, const Tensor& shear,
                   int64_t tile_rows, int64_t tile_columns, int64_t block_rows) const {
    const auto in = view<Complex<T>, 4>(signal, "signal", {kAny, kAny, kAny, kAny});
    const auto out =
        view<Complex<T>, 4>(image, "image", {in.size[0], kAny, kAny, kAny}, Strides::kFree);
    const int64_t nodes = in.size[1], items = out.size[1], rows = out.size[2],
                  columns = out.size[3];
    const Canvas<T> job{
        out,
        view<int64_t, 2>(tiles, "tiles", {nodes, 5}),
        view<double, 3>(frame, "frame", {items, 4, 3}),
        view<double, 4>(field, "field", {items, rows, columns, kAny}, Strides::kFree),
        view<int64_t, 1>(shear, "shear", {columns}),
        tile_rows,
        tile_columns,
        block_rows};
    STD_TORCH_CHECK(job.field.size[3] <= 3, "field has more than three coordinates");
    STD_TORCH_CHECK(block_rows > 0 && block_rows <= kMaxBlockRows, "block_rows is out of range");
    if (!on_host_) return job;
    constexpr int64_t kFar = int64_t{1} << 40;
    for (int64_t j = 0; j < columns; ++j)
      STD_TORCH_CHECK(job.shear(j) > -kFar && job.shear(j) < kFar, "shear is out of range");
    for (int64_t node = 0; node < nodes; ++node) {
      const int64_t* t = &job.tiles(node);
      STD_TORCH_CHECK(t[0] >= 0 && t[0] < items && -kFar < t[1] && t[1] < t[2] && t[2] < kFar &&
                          t[3] >= 0 && t[3] < t[4] && t[4] <= columns && t[2] - t[1] <= tile_rows &&
                          t[4] - t[3] <= tile_columns,
                      "tiles is out of range");
    }
    return job;
  }

  Backproject<T> backproject(const Canvas<T>& canvas, const Tensor& profiles,
                             const Tensor& reference, const Tensor& antennas, const Tensor& band,
                             const Tensor& kernel, double phase_error, double overhang,
                             bool adjoint) const {
    const auto in = view<Complex<T>, 4>(profiles, "profiles", {kAny, kAny, kAny, kAny});
    const int64_t nodes = in.size[1], pulses = in.size[2], items = canvas.image.size[1];
    const Backproject<T> job{canvas,
                             in,
                             view<double, 2>(reference, "reference", {nodes, pulses}),
                             legs(antennas, "antennas", items, pulses),
                             view<double, 3>(band, "band", {items, kAny, pulses}),
                             view<T, 3>(kernel, "kernel", {kAny, kAny, kAny}),
                             phase_error,
                             overhang,
                             adjoint};
    const auto [taps, cells, terms] = job.kernel.size;
    STD_TORCH_CHECK(taps <= kMaxTaps && terms >= 2 && 2 * cells * terms == kTableRow,
                    "kernel has the wrong shape");
    STD_TORCH_CHECK(job.band.size[1] == 2 || job.band.size[1] == 8, "band needs 2 or 8 rows");
    return job;
  }

  Sample<T> sample(const Canvas<T>& canvas, const Tensor& rasters, const Tensor& probes,
                   const Tensor& mix, const Tensor& kernel, const Tensor& gain,
                   bool adjoint) const {
    const auto in = view<Complex<T>, 4>(rasters, "rasters", {kAny, kAny, kAny, kAny});
    STD_TORCH_CHECK(in.size[2] < 1 << 30 && in.size[3] < 1 << 30, "rasters is too large");
    return {canvas,
            in,
            legs(probes, "probes", canvas.image.size[1], kProbes),
            view<double, 3>(mix, "mix", {in.size[1], 3, kProbes + 1}),
            bump(kernel),
            view<T, 1>(gain, "gain", {kAny}),
            adjoint};
  }

  Gradient<T> gradient(const Backproject<T>& forward, const Tensor& antennas,
                       const Tensor& reference, const MaybeTensor& points) const {
    const auto [layers, items, rows, columns] = forward.image.size;
    const int64_t nodes = forward.profiles.size[1], pulses = forward.profiles.size[2];
    return {forward,
            view<double, 4>(antennas, "antennas_gradient",
                            {nodes, forward.antennas.size[1], 3, pulses}),
            view<double, 2>(reference, "reference_gradient", {nodes, pulses}),
            view<double, 4>(points, "points_gradient", {items, rows, columns, 3})};
  }

 private:
  template <class E, int N>
  View<E, N> view(const MaybeTensor& tensor, const char* name, std::array<int64_t, N> shape,
                  Strides strides = Strides::kRowsAdjacent) const {
    View<E, N> out;
    if (!tensor) return out;
    STD_TORCH_CHECK(tensor->scalar_type() == kType<E>, name, " has the wrong dtype");
    STD_TORCH_CHECK(tensor->is_cpu() == on_host_ && tensor->get_device_index() == device_, name,
                    " is on another device");
    STD_TORCH_CHECK(tensor->dim() == N, name, " needs ", N, " dimensions");
    for (int axis = 0; axis < N; ++axis) {
      out.size[axis] = tensor->size(axis), out.stride[axis] = tensor->stride(axis);
      STD_TORCH_CHECK(shape[axis] == kAny ? out.size[axis] > 0 : out.size[axis] == shape[axis],
                      name, " has the wrong size in dimension ", axis);
    }
    STD_TORCH_CHECK(strides == Strides::kFree || out.size[N - 1] == 1 || out.stride[N - 1] == 1,
                    name, " must be contiguous in its last dimension");
    if (out.size[N - 1] == 1) out.stride[N - 1] = 1;
    out.data = static_cast<E*>(tensor->data_ptr());
    return out;
  }

  View<double, 4> legs(const Tensor& tensor, const char* name, int64_t items,
                       int64_t pulses) const {
    const auto out = view<double, 4>(tensor, name, {items, kAny, 3, pulses});
    STD_TORCH_CHECK(out.size[1] <= 2, name, " needs one or two legs");
    return out;
  }

  View<T, 1> bump(const Tensor& kernel) const {
    const auto out = view<T, 1>(kernel, "kernel", {kAny});
    const int64_t taps = out.size[0];
    STD_TORCH_CHECK(taps == 4 || taps == 6 || taps == 8 || taps == 12,
                    "kernel needs 4, 6, 8 or 12 taps");
    return out;
  }

  // A vector of indices in [0, end), which never fall if `sorted`.
  View<int64_t, 1> indices(const Tensor& tensor, const char* name, int64_t count, int64_t end,
                           bool sorted) const {
    const auto out = view<int64_t, 1>(tensor, name, {count});
    for (int64_t i = 0; on_host_ && i < count; ++i) {
      STD_TORCH_CHECK(out(i) >= 0 && out(i) < end, name, " is out of range");
      STD_TORCH_CHECK(!sorted || i == 0 || out(i) >= out(i - 1), name, " must be sorted");
    }
    return out;
  }

  bool on_host_;
  int32_t device_;
};

}  // namespace torchsar
