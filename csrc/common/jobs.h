// The checked arguments of each op, as kernels receive them. Nothing here knows about torch.
#pragma once

#include <cstdint>
#include <variant>

#include "portable.h"

namespace torchsar {

// A strided array. Indexing with fewer than N indices gives the first element of that slice.
template <class T, int N>
struct View {
  T* data = nullptr;
  int64_t size[N] = {}, stride[N] = {};

  template <class... Index>
  TORCHSAR_INLINE T& operator()(Index... index) const {
    int64_t offset = 0;
    int axis = 0;
    ((offset += index * stride[axis++]), ...);
    return data[offset];
  }
  TORCHSAR_INLINE explicit operator bool() const { return data != nullptr; }
};

// [layers, nodes, pulses, frequencies], with adjacent frequencies.
template <class T>
using Signal = View<Complex<T>, 4>;

template <class T>
struct Pad {
  Signal<T> spectrum, padded;
  View<double, 2> gain;  // [nodes, pulses], or none
  View<T, 1> weights;    // [frequencies]
  bool adjoint;
};

template <class T>
struct Cut {
  Signal<T> profiles, strips;
  View<int64_t, 1> parent;  // [children]
  View<int64_t, 2> center;  // [children, pulses], in bins
  View<double, 2> phase;    // [children, pulses], in turns
  View<T, 1> taper;         // [strip bins], in FFT order
  bool adjoint;
};

template <class T>
struct Decimate {
  Signal<T> parents, children;
  View<double, 2> gain;          // [parents, pulses], or none
  View<int64_t, 1> parent;       // [children]
  View<double, 2> phase, slope;  // [children, pulses in aperture order]: turns, turns per column
  View<int64_t, 1> order;        // [pulses]: the row of each pulse, in aperture order
  View<int64_t, 1> first;        // [pulses]: the first kept pulse that each adds to; never falls
  View<T, 2> weights;            // [pulses, taps]
  bool adjoint;
};

template <class T>
struct Rotate {
  View<Complex<T>, 2> source, target;
  View<double, 1> phase, slope;  // [rows]: turns at the centre column, and turns per column
};

// Every array may have any strides.
template <class T>
struct Resample {
  Signal<T> raster, points;  // [layers, nodes, rows, cells or points]
  View<double, 3> along;     // [nodes, rows, points]
  View<double, 3> place;     // [nodes, 2, rows]: a point's position is the first + the second along
  View<double, 3> ramp;      // [nodes, 2, rows]: its turns, likewise; or none
  View<double, 2> gain;      // [nodes, rows], or none
  View<T, 1> weights;        // [cells], or none
  View<T, 1> kernel;         // [taps]: the bump's coefficients
  bool adjoint;
};

// Each profile bin expands into this many reals: cells x polynomial terms x (re, im).
constexpr int kTableRow = 16;
constexpr int kMaxTaps = 32;
constexpr int kBlockColumns = 16, kMaxBlockRows = 64;

// The pixels of a last stage, and each node's tile of them.
template <class T>
struct Canvas {
  View<Complex<T>, 4> image;        // [layers, items, rows, columns], any strides
  View<int64_t, 2> tiles;           // [nodes, 5]: item, then start and stop of rows and of columns
  View<double, 3> frame;            // [items, 4, 3]: the origin and three basis vectors
  View<double, 4> field;            // [items, rows, columns, 1 or 3]: the last coordinates, or none
  View<int64_t, 1> shear;           // [columns]: added to a tile's rows
  int64_t tile_rows, tile_columns;  // of the largest tile
  int64_t block_rows;

  // The k-th of the three numbers that weight the frame's basis. Rows outside the image borrow the
  // field of its nearest one.
  TORCHSAR_INLINE double coordinate(int64_t item, int64_t i, int64_t j, int k) const {
    const int64_t given = k + field.size[3] - 3;
    if (given < 0) return k == 0 ? i : k == 1 ? j : 0;
    return field(item, greater<int64_t>(0, lesser(i, image.size[2] - 1)), j, given);
  }
};

template <class T>
struct Backproject : Canvas<T> {
  Signal<T> profiles;
  View<double, 2> reference;  // [nodes, pulses]
  View<double, 4> antennas;   // [items, legs, 3, pulses]
  View<double, 3> band;       // [items, 2 or 8, pulses]: centre frequency and step, then any beam
  View<T, 3> kernel;          // [taps, cells, terms]
  double phase_error;         // rms radians that the range arithmetic may cost
  double overhang;  // how far past its cell a polynomial may be read, as a share of the cell
  bool adjoint;

  TORCHSAR_INLINE bool has_beam() const { return band.size[1] > 2; }
};

constexpr int kProbes = 3;  // pulses whose ranges give a pixel's apparent position

template <class T>
struct Sample : Canvas<T> {
  Signal<T> rasters;
  View<double, 4> probes;  // [items, legs, 3, kProbes]: antennas
  View<double, 3> mix;  // [nodes, 3, kProbes + 1]: row, column and turns, from the ranges and a one
  View<T, 1> kernel;    // [taps]: the bump's coefficients
  View<T, 1> gain;      // a polynomial in the squared row, counted from -1 to 1
  bool adjoint;
};

// The derivatives of Re <image, backprojection>. The profiles are those of the samples times k.
template <class T>
struct Gradient {
  Backproject<T> forward;
  View<double, 4> antennas;   // [nodes, legs, 3, pulses]
  View<double, 2> reference;  // [nodes, pulses]
  View<double, 4> points;     // [items, rows, columns, 3], or none
};

template <template <class> class... Jobs>
using OneOf = std::variant<Jobs<float>..., Jobs<double>...>;
using Job = OneOf<Pad, Cut, Decimate, Backproject, Gradient, Rotate, Resample, Sample>;

}  // namespace torchsar
