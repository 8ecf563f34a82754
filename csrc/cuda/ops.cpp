// The ops' CUDA entry points: each queues its job on torch's current stream, and does not wait.
#include "../ops.h"

#include <dlfcn.h>
#include <torch/csrc/stable/accelerator.h>

#include "launch.h"

namespace torchsar {
namespace {

// Linking to libtorch_cuda would tie the build to a CUDA torch. It is loaded wherever a CUDA
// tensor exists, so its stable function is looked up then.
void* current_stream(int32_t device) {
  static const auto get = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    void* symbol = library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr;
    return reinterpret_cast<int32_t (*)(int32_t, void**)>(symbol);
  }();
  void* stream = nullptr;
  STD_TORCH_CHECK(get && get(device, &stream) == 0, "cannot get torch's current CUDA stream");
  return stream;
}

struct Cuda {
  static void run(const Tensor& signal, const Job& job) {
    const int32_t device = signal.get_device_index();
    const torch::stable::accelerator::DeviceGuard guard(device);
    const char* error = cuda::enqueue(job, device, current_stream(device));
    STD_TORCH_CHECK(!error, "a CUDA kernel did not launch: ", error);
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(torchsar, CUDA, m) { Ops<Cuda>::implement(m); }

}  // namespace torchsar
