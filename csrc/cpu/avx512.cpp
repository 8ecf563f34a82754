#include "dispatch.h"

#ifdef TORCHSAR_X86
#pragma GCC target("avx512f,avx512vl,avx512dq,avx512bw,fma,bmi,bmi2,prefer-vector-width=512")
#define TORCHSAR_INTRINSICS 512
#endif

#define TORCHSAR_ISA avx512
#define TORCHSAR_VECTOR_BYTES 64
#include "kernels.h"
