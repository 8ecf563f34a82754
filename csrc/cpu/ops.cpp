// The ops' CPU entry points: each builds its job and hands it to the widest kernels that can run.
#include <sys/mman.h>
#include <torch/csrc/stable/library.h>

#include <atomic>

#include "../arguments.h"
#include "dispatch.h"

namespace torchsar {
namespace {

// How many of portable, AVX2 and AVX-512 this machine can run.
int64_t simd_levels() {
#if defined(TORCHSAR_X86)
  __builtin_cpu_init();
  return __builtin_cpu_supports("x86-64-v4") ? 3 : __builtin_cpu_supports("x86-64-v3") ? 2 : 1;
#elif defined(TORCHSAR_EMULATE)
  return 3;
#else
  return 1;
#endif
}

std::atomic<int64_t> simd_level{simd_levels() - 1};

// Returns the level that was in use.
int64_t select_simd(int64_t level) {
  STD_TORCH_CHECK(level >= 0 && level < simd_levels(), "this machine lacks that SIMD level");
  return simd_level.exchange(level);
}

// Small pages take longer to fault in than a stage takes to fill them. This is only advice.
void use_huge_pages(Tensor fresh) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 1 << 21;
  const uintptr_t item = fresh.scalar_type() == ScalarType::ComplexDouble ? 16 : 8;
  const uintptr_t start = reinterpret_cast<uintptr_t>(fresh.data_ptr());
  const uintptr_t first = (start + kPage - 1) / kPage * kPage;
  const uintptr_t end = (start + fresh.numel() * item) / kPage * kPage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// `build` makes the job from a zero of the real type that `signal` is made of.
template <class Build>
void launch(const Tensor& signal, Build build) {
  constexpr void (*kLevels[])(const Job&) = {portable::dispatch, avx2::dispatch, avx512::dispatch};
  const bool wide = signal.scalar_type() == ScalarType::ComplexDouble;
  kLevels[simd_level](wide ? Job(build(0.0)) : Job(build(0.0f)));
}

void pad(Tensor source, Tensor target, MaybeTensor gain, Tensor weights, bool adjoint) {
  if (adjoint) std::swap(source, target);
  launch(source, [&]<class T>(T) { return pad_job<T>(source, target, gain, weights, adjoint); });
}

void cut(Tensor source, Tensor target, Tensor parent, Tensor center, Tensor phase, Tensor taper,
         bool adjoint) {
  if (adjoint) std::swap(source, target);
  launch(source, [&]<class T>(T) {
    return cut_job<T>(source, target, parent, center, phase, taper, adjoint);
  });
}

void decimate(Tensor source, Tensor target, MaybeTensor gain, Tensor parent, Tensor phase,
              Tensor slope, Tensor order, Tensor first, Tensor weights, bool adjoint) {
  if (adjoint) std::swap(source, target);
  launch(source, [&]<class T>(T) {
    return decimate_job<T>(source, target, gain, parent, phase, slope, order, first, weights,
                           adjoint);
  });
}

void backproject(Tensor source, Tensor target, Tensor tiles, Tensor reference, Tensor antennas,
                 Tensor band, Tensor frame, MaybeTensor field, Tensor shear, Tensor kernel,
                 int64_t block_rows, double phase_error, bool adjoint) {
  if (adjoint) std::swap(source, target);
  launch(source, [&]<class T>(T) {
    return backproject_job<T>(source, target, tiles, reference, antennas, band, frame, field, shear,
                              kernel, block_rows, phase_error, adjoint);
  });
}

void backproject_gradient(Tensor profiles, Tensor image, Tensor antennas_gradient,
                          Tensor reference_gradient, MaybeTensor points_gradient, Tensor tiles,
                          Tensor reference, Tensor antennas, Tensor band, Tensor frame,
                          MaybeTensor field, Tensor shear, Tensor kernel, int64_t block_rows,
                          double phase_error) {
  launch(profiles, [&]<class T>(T) {
    return gradient_job(backproject_job<T>(profiles, image, tiles, reference, antennas, band, frame,
                                           field, shear, kernel, block_rows, phase_error, false),
                        antennas_gradient, reference_gradient, points_gradient);
  });
}

void rotate(Tensor source, Tensor target, Tensor phase, Tensor slope) {
  launch(source, [&]<class T>(T) { return rotate_job<T>(source, target, phase, slope); });
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torchsar, CPU, m) {
  m.impl("pad", TORCH_BOX(&pad));
  m.impl("cut", TORCH_BOX(&cut));
  m.impl("decimate", TORCH_BOX(&decimate));
  m.impl("backproject", TORCH_BOX(&backproject));
  m.impl("backproject_gradient", TORCH_BOX(&backproject_gradient));
  m.impl("rotate", TORCH_BOX(&rotate));
  m.impl("use_huge_pages", TORCH_BOX(&use_huge_pages));
}

STABLE_TORCH_LIBRARY_IMPL(torchsar, CompositeExplicitAutograd, m) {
  m.impl("simd_levels", TORCH_BOX(&simd_levels));
  m.impl("select_simd", TORCH_BOX(&select_simd));
}

}  // namespace torchsar
