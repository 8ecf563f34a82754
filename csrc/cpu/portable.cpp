#include "dispatch.h"

#define TORCHSAR_ISA portable
#define TORCHSAR_VECTOR_BYTES 16
#include "kernels.h"
