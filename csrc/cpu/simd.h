// Vectors of the width TORCHSAR_VECTOR_BYTES, on GCC's vector extensions.
// A quad is four adjacent lanes: shuffles within quads are cheap on every instruction set.
#pragma once

namespace torchsar::TORCHSAR_ISA {

#ifdef TORCHSAR_INTRINSICS
constexpr bool kFusedMultiplyAdd = true;
#else
constexpr bool kFusedMultiplyAdd = false;
#endif

template <class T>
constexpr int kLanes = std::max<int>(4, TORCHSAR_VECTOR_BYTES / sizeof(T));

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes = kLanes<T>>
using Vector = typename VectorOf<T, Lanes>::type;

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(V{}[0]);

template <class T, int Lanes = kLanes<T>>
TORCHSAR_INLINE Vector<T, Lanes> load(const T* from) {
  Vector<T, Lanes> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
TORCHSAR_INLINE void store(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T>
TORCHSAR_INLINE T* reals(Complex<T>* values) {
  return reinterpret_cast<T*>(values);
}

template <int A, int B, int C, int D, class V, size_t... Lane>
TORCHSAR_INLINE V shuffle(V a, V b, std::index_sequence<Lane...>) {
  constexpr int pick[] = {A, B, C, D};
  return __builtin_shufflevector(
      a, b, (Lane / 4 * 4 + pick[Lane % 4] % 4 + pick[Lane % 4] / 4 * sizeof...(Lane))...);
}

// The same shuffle in every quad. Indices 0 to 3 pick from `a`, and 4 to 7 from `b`.
template <int A, int B, int C, int D, class V>
TORCHSAR_INLINE V shuffle(V a, V b = V{}) {
  return shuffle<A, B, C, D>(a, b, std::make_index_sequence<kLanesOf<V>>{});
}

// Transposes the 4 x 4 matrix in each quad of four vectors.
template <class V>
TORCHSAR_INLINE void transpose(V (&v)[4]) {
  const V a = shuffle<0, 4, 1, 5>(v[0], v[1]), b = shuffle<2, 6, 3, 7>(v[0], v[1]);
  const V c = shuffle<0, 4, 1, 5>(v[2], v[3]), d = shuffle<2, 6, 3, 7>(v[2], v[3]);
  v[0] = shuffle<0, 1, 4, 5>(a, c), v[1] = shuffle<2, 3, 6, 7>(a, c);
  v[2] = shuffle<0, 1, 4, 5>(b, d), v[3] = shuffle<2, 3, 6, 7>(b, d);
}

template <class T, size_t... Lane>
TORCHSAR_INLINE Vector<T> repeat(const Complex<T>& z, std::index_sequence<Lane...>) {
  if constexpr (sizeof(T) == 4) {  // one 64-bit broadcast
    using Pairs = Vector<double, kLanes<T> / 2>;
    return Vector<T>(__builtin_bit_cast(double, z) - Pairs{});
  } else {
    return Vector<T>{(Lane % 2 ? z.im : z.re)...};
  }
}

// (re, im, re, im, ...).
template <class T>
TORCHSAR_INLINE Vector<T> repeat(const Complex<T>& z) {
  return repeat(z, std::make_index_sequence<kLanes<T>>{});
}

// j z, for interleaved complex numbers.
template <class T>
TORCHSAR_INLINE Vector<T> times_j(Vector<T> z) {
  return shuffle<1, 0, 3, 2>(z) * repeat(Complex<T>{-1, 1});
}

// x z, given z and j z.
template <class V>
TORCHSAR_INLINE V multiply(V x, V z, V jz) {
  return shuffle<0, 0, 2, 2>(x) * z + shuffle<1, 1, 3, 3>(x) * jz;
}

// Quad q comes from base + offset[4 q].
template <class T>
TORCHSAR_INLINE Vector<T> gather_quads(const T* base, const int32_t* offset) {
  // GCC merges the loads into the inserts only when it is given the intrinsics.
#if TORCHSAR_INTRINSICS >= 512
  if constexpr (kLanes<T> == 16) {
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps(base + offset[0]));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(base + offset[4]), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(base + offset[8]), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(base + offset[12]), 3);
  }
#elif TORCHSAR_INTRINSICS >= 256
  if constexpr (sizeof(T) == 4) return _mm256_loadu2_m128(base + offset[4], base + offset[0]);
#endif
  Vector<T, 4> quads[kLanes<T> / 4];
  for (int q = 0; q < kLanes<T> / 4; ++q) quads[q] = load<T, 4>(base + offset[4 * q]);
  return __builtin_bit_cast(Vector<T>, quads);
}

template <int Q, class V>
TORCHSAR_INLINE auto quad(V v) {
  return __builtin_shufflevector(v, v, 4 * Q, 4 * Q + 1, 4 * Q + 2, 4 * Q + 3);
}

// Adds quad q to base + offset[4 q]: the transpose of `gather_quads`.
template <class T, int Q = 0>
TORCHSAR_INLINE void scatter_quads(T* base, const int32_t* offset, Vector<T> v) {
  T* to = base + offset[4 * Q];
  store(to, load<T, 4>(to) + quad<Q>(v));
  if constexpr (4 * Q + 4 < kLanes<T>) scatter_quads<T, Q + 1>(base, offset, v);
}

template <class V>
TORCHSAR_INLINE auto sum_quads(V v) {
  if constexpr (kLanesOf<V> == 4) return v;
  else if constexpr (kLanesOf<V> == 8) return quad<0>(v) + quad<1>(v);
  else return (quad<0>(v) + quad<1>(v)) + (quad<2>(v) + quad<3>(v));
}

template <class V>
TORCHSAR_INLINE V positive(V v) {
  return v > 0 ? v : 0;
}

// The least and the greatest lane.
template <class V>
TORCHSAR_INLINE std::pair<int32_t, int32_t> extremes(V v) {
  using Quad = Vector<int32_t, 4>;
  Quad quads[kLanesOf<V> / 4];
  store(quads, v);
  Quad low = quads[0], high = low;
  const auto widen = [&](Quad below, Quad above) __attribute__((always_inline)) {
    low = below < low ? below : low, high = above > high ? above : high;
  };
  for (int q = 1; q < kLanesOf<V> / 4; ++q) widen(quads[q], quads[q]);
  widen(shuffle<2, 3, 0, 1>(low), shuffle<2, 3, 0, 1>(high));
  widen(shuffle<1, 0, 3, 2>(low), shuffle<1, 0, 3, 2>(high));
  return {low[0], high[0]};
}

// Uninitialised memory on a cache line's boundary.
template <class T>
class Scratch {
 public:
  explicit Scratch(size_t count)
      : data_(static_cast<T*>(operator new(count * sizeof(T), kAlignment))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, kAlignment); }
  operator T*() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  T* data_;
};

// Calls run(taps), with a bump's number of taps as a constant.
template <class Run>
void for_taps(int64_t taps, Run run) {
  if (taps == 4) run(std::integral_constant<int, 4>{});
  else if (taps == 6) run(std::integral_constant<int, 6>{});
  else if (taps == 8) run(std::integral_constant<int, 8>{});
  else run(std::integral_constant<int, 12>{});
}

// Under this many elements, waking other threads costs more than it saves.
constexpr int64_t kParallelWork = 1 << 14;

}  // namespace torchsar::TORCHSAR_ISA
