// The boundary between torch's headers, which g++ compiles, and the kernels, which nvcc does.
#pragma once

#include "../common/jobs.h"

namespace torchsar::cuda {

// Queues a job on a stream of a device. Returns null, or why it could not.
const char* enqueue(const Job& job, int device, void* stream);

}  // namespace torchsar::cuda
