// Declares the ops. Each device's library then adds its kernels to them.
#include "ops.h"

STABLE_TORCH_LIBRARY(torchsar, m) {
  torchsar::define_ops(m);

  m.def("use_huge_pages(Tensor(a!) fresh) -> ()");
  m.def("simd_levels() -> int");
  m.def("select_simd(int level) -> int");
}
