// A block of pixels, held as small offsets from its centre.
#pragma once

namespace torchsar::TORCHSAR_ISA {

constexpr int kMaxPixels = kMaxBlockRows * kBlockColumns;

template <class T>
struct Block : Placement, Extent {
  bool even;  // whether each column is a line of evenly spaced pixels
  // Offsets from the centre along each basis vector, then the squared distance from it.
  alignas(64) double wide[4][kMaxPixels];
  alignas(64) T narrow[4][kMaxPixels];

  // Becomes a tile's index-th block. Returns whether that has any pixel in the image.
  bool place(const Canvas<T>& job, int64_t tile_node, int64_t index) {
    if (!find(job, tile_node, index, job.block_rows)) return false;
    const auto [low, high] = std::minmax_element(&job.shear(column), &job.shear(column + columns));
    if (row + rows + *high <= 0 || row + *low >= job.image.size[2]) return false;
    read_coordinates(job);
    take_offsets(job);
    return true;
  }

  // Calls visit(pixel, i, j) for each pixel that lies in the image.
  template <class Visit>
  TORCHSAR_INLINE void each_pixel(const Canvas<T>& job, Visit visit) const {
    for (int b = 0; b < columns; ++b) {
      const int64_t top = row + job.shear.data[column + b];
      const int last = std::clamp<int64_t>(job.image.size[2] - top, 0, rows);
      for (int a = std::clamp<int64_t>(-top, 0, rows); a < last; ++a)
        visit(a * kBlockColumns + b, top + a, column + b);
    }
  }

  // Calls visit(pixel, value) for the same pixels of one layer.
  template <class Visit>
  TORCHSAR_INLINE void each_value(const Canvas<T>& job, int64_t layer, Visit visit) const {
    Complex<T>* plane = &job.image(layer, item);
    const int64_t down = job.image.stride[2], across = job.image.stride[3];
    each_pixel(job, [=](int n, int64_t i, int64_t j)
                        __attribute__((always_inline)) { visit(n, plane[i * down + j * across]); });
  }

  // Starts fetching the block's cache lines, whichever way the image lies in memory.
  void prefetch(const Canvas<T>& job, int64_t layer) const {
    const bool by_rows = job.image.stride[3] == 1;
    for (int b = 0; b < columns; b += by_rows ? 5 : 1)
      for (int a = 0; a < rows; a += by_rows ? 1 : 5) {
        const int64_t i =
            std::clamp<int64_t>(row + a + job.shear.data[column + b], 0, job.image.size[2] - 1);
        __builtin_prefetch(&job.image(layer, item, i, column + b), 1);
      }
  }

 private:
  // Lanes that fall outside the image borrow from its nearest pixel, so that every lane is usable.
  void read_coordinates(const Canvas<T>& job) {
    double top[kBlockColumns], along[kBlockColumns];
    for (int b = 0; b < kBlockColumns; ++b) {
      const int64_t j = column + std::min(b, columns - 1);
      top[b] = row + job.shear(j), along[b] = j;
    }
    for (int a = 0; a < rows; ++a)
#pragma omp simd
      for (int b = 0; b < kBlockColumns; ++b) {
        const int n = a * kBlockColumns + b;
        wide[0][n] = top[b] + a, wide[1][n] = along[b], wide[2][n] = 0;
      }
    if (!job.field) return;
    const int given = job.field.size[3];
    for (int n = 0; n < pixels; ++n) {
      const int64_t i = std::clamp<int64_t>(wide[0][n], 0, job.image.size[2] - 1), j = wide[1][n];
      for (int k = 0; k < given; ++k) wide[3 - given + k][n] = job.field(item, i, j, k);
    }
  }

  void take_offsets(const Canvas<T>& job) {
    double middle[3];
    for (int k = 0; k < 3; ++k) {
      double low = wide[k][0], high = low;
#pragma omp simd reduction(min : low) reduction(max : high)
      for (int n = 0; n < pixels; ++n) {
        low = wide[k][n] < low ? wide[k][n] : low;
        high = wide[k][n] > high ? wide[k][n] : high;
      }
      middle[k] = (low + high) / 2, reach[k] = (high - low) / 2;
    }
    even = job.field.size[3] <= 1 && reach[2] == 0;
    double e[3][3], largest = 0;
    for (int x = 0; x < 3; ++x) {
      center[x] = job.frame(item, 0, x);
      for (int k = 0; k < 3; ++k) {
        e[k][x] = basis[k][x] = job.frame(item, 1 + k, x);
        center[x] += middle[k] * e[k][x];
      }
    }
#pragma omp simd reduction(max : largest)
    for (int n = 0; n < pixels; ++n) {
      const double a = wide[0][n] - middle[0], b = wide[1][n] - middle[1],
                   c = wide[2][n] - middle[2];
      const double x = a * e[0][0] + b * e[1][0] + c * e[2][0];
      const double y = a * e[0][1] + b * e[1][1] + c * e[2][1];
      const double z = a * e[0][2] + b * e[1][2] + c * e[2][2];
      const double square = x * x + y * y + z * z;
      narrow[0][n] = wide[0][n] = a, narrow[1][n] = wide[1][n] = b, narrow[2][n] = wide[2][n] = c;
      narrow[3][n] = wide[3][n] = square;
      largest = square > largest ? square : largest;
    }
    radius_squared = largest;
  }
};

}  // namespace torchsar::TORCHSAR_ISA
