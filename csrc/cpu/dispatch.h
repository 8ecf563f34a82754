// The kernels are compiled once per instruction set; this is how the ops reach them.
//
// Every standard header that a kernel uses is included here, before any target pragma. Otherwise
// the linker could pick an AVX copy of a shared inline function for a machine without AVX.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <numeric>
#include <tuple>
#include <utility>
#include <vector>

#include "../common/beam.h"
#include "../common/bump.h"

// TORCHSAR_EMULATE builds the wide bodies from baseline instructions, so any machine can test them.
#if defined(__x86_64__) && !defined(__clang__) && !defined(TORCHSAR_EMULATE)
#define TORCHSAR_X86
#include <immintrin.h>
#endif

namespace torchsar {

namespace portable {
void dispatch(const Job& job);
}
namespace avx2 {
void dispatch(const Job& job);
}
namespace avx512 {
void dispatch(const Job& job);
}

}  // namespace torchsar
