// Rounding and phasors, free of branches and library calls so that loops over them vectorize.
// Phase is counted in half turns: exp(j pi x).
#pragma once

#include <cstdint>
#include <type_traits>

#include "portable.h"

namespace torchsar {

// The integer nearest to x, for |x| under 2^22 (float) or 2^51 (double).
template <class T>
struct Nearest {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  // Adding this pushes the fraction out of the mantissa and leaves the integer in its low bits.
  static constexpr T kShift = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  T shifted;

  TORCHSAR_INLINE explicit Nearest(T x) : shifted(x + kShift) {}
  TORCHSAR_INLINE T value() const { return shifted - kShift; }
  TORCHSAR_INLINE int32_t integer() const {
    return int32_t(__builtin_bit_cast(Bits, shifted) - __builtin_bit_cast(Bits, kShift));
  }
  // x, negated if the integer is odd.
  template <class U>
  TORCHSAR_INLINE U alternate(U x) const {
    using Word = typename Nearest<U>::Bits;
    const Word sign = Word(__builtin_bit_cast(Bits, shifted)) << (8 * sizeof(U) - 1);
    return __builtin_bit_cast(U, __builtin_bit_cast(Word, x) ^ sign);
  }
};

// The same angle within one half turn of zero, where narrowing it loses nothing.
TORCHSAR_INLINE double wrap(double half_turns) {
  return half_turns - 2 * Nearest<double>(half_turns / 2).value();
}

// Taylor's series for cos(pi x) (Power 0) or sin(pi x) / (pi x) (Power 1), from x squared.
template <class T, int Power, int Last = sizeof(T) == 4 ? 12 : 20>
TORCHSAR_INLINE T taylor(T square, double coefficient = 1) {
  if constexpr (Power + 2 > Last) {
    return T(coefficient);
  } else {
    constexpr double step = -9.869604401089358 / ((Power + 1) * (Power + 2));
    return T(coefficient) + square * taylor<T, Power + 2, Last>(square, coefficient * step);
  }
}

// exp(j pi x) to the precision of T. Whole half turns are dropped before x is narrowed.
template <class T, class Wide>
TORCHSAR_INLINE Complex<T> phasor(Wide half_turns) {
  const Nearest<Wide> whole(half_turns);
  const T x = T(half_turns - whole.value()), square = x * x;
  const T cosine = taylor<T, 0>(square), sine = x * taylor<T, 1>(square, 3.141592653589793);
  return {whole.alternate(cosine), whole.alternate(sine)};
}

constexpr double kQuickPhasorError = 5e-6;  // rms

// exp(j pi x) from a minimax fit with half the terms.
template <class T>
TORCHSAR_INLINE Complex<T> quick_phasor(T half_turns) {
  const Nearest<T> whole(half_turns);
  const T x = half_turns - whole.value(), s = x * x;
  const T cosine = T(0.99999325) + s * (T(-4.93393435) + s * (T(4.04124386) + s * T(-1.22201817)));
  const T sinc = T(3.14158197) + s * (T(-5.16714112) + s * (T(2.54188527) + s * T(-0.55460407)));
  return {whole.alternate(cosine), whole.alternate(x * sinc)};
}

}  // namespace torchsar
