#include <cuda_runtime.h>

#include "launch.h"
#include "threads.cuh"

namespace torchsar::cuda {
namespace {

thread_local cudaStream_t current_stream;

// A count past the grid's limit becomes zero, which CUDA refuses.
template <class Arguments>
void launch(void (*kernel)(Arguments), int64_t blocks, const Arguments& job) {
  kernel<<<unsigned(blocks > INT32_MAX ? 0 : blocks), kThreads, 0, current_stream>>>(job);
}

}  // namespace
}  // namespace torchsar::cuda

#include "kernels.cuh"

const char* torchsar::cuda::enqueue(const Job& job, int device, void* stream) {
  // This library has its own copy of the runtime, which must be told the device too.
  if (cudaSetDevice(device) == cudaSuccess) {
    current_stream = static_cast<cudaStream_t>(stream);
    std::visit([](const auto& chosen) { run(chosen); }, job);
  }
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
