#include "dispatch.h"

#ifdef TORCHSAR_X86
#pragma GCC target("avx2,fma,bmi,bmi2")
#define TORCHSAR_INTRINSICS 256
#endif

#define TORCHSAR_ISA avx2
#define TORCHSAR_VECTOR_BYTES 32
#include "kernels.h"
