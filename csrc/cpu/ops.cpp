// The ops' CPU entry points: each builds its job and hands it to the widest kernels that can run.
#include <sys/mman.h>
#include <torch/csrc/stable/library.h>

#include <atomic>

#include "../ops.h"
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

struct Cpu {
  static void run(const Tensor&, const Job& job) {
    constexpr void (*kLevels[])(const Job&) = {portable::dispatch, avx2::dispatch,
                                               avx512::dispatch};
    kLevels[simd_level](job);
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torchsar, CPU, m) {
  Ops<Cpu>::implement(m);
  m.impl("use_huge_pages", TORCH_BOX(&use_huge_pages));
}

STABLE_TORCH_LIBRARY_IMPL(torchsar, CompositeExplicitAutograd, m) {
  m.impl("simd_levels", TORCH_BOX(&simd_levels));
  m.impl("select_simd", TORCH_BOX(&select_simd));
}

}  // namespace torchsar
