// Runs the CUDA kernels' own source on a CPU, as the ops `torchsar_shim::*`.
//
// Blocks run in turn, and a block's threads are fibers that switch at each barrier. Threads take
// turns in rising order in one block and in falling order in the next, so a missing barrier gives a
// wrong result. It does not model timing, the rounding of fast intrinsics, or divergent shuffles.
#include <ucontext.h>

#include <cmath>
#include <functional>
#include <vector>

#include "../../csrc/ops.h"

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)

namespace {

constexpr int kFibers = 128, kStack = 1 << 16;
struct {
  unsigned x;
} threadIdx, blockIdx;
ucontext_t scheduler, fibers[kFibers];
bool finished[kFibers];
std::function<void()> body;

void __syncthreads() { swapcontext(&fibers[threadIdx.x], &scheduler); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  static T lanes[kFibers];
  lanes[threadIdx.x] = value;
  __syncthreads();
  value = lanes[threadIdx.x ^ mask];
  __syncthreads();
  return value;
}

template <class T>
void atomicAdd(T* to, T value) {
  *to += value;
}

#define __sincosf(angle, sine, cosine) sincosf(angle, sine, cosine)

template <class Arguments>
void launch(void (*kernel)(Arguments), int64_t blocks, const Arguments& job) {
  static std::vector<char> stacks(kFibers * kStack);
  body = [&] { kernel(job), finished[threadIdx.x] = true; };
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (int t = 0; t < kFibers; ++t) {
      getcontext(&fibers[t]);
      fibers[t].uc_stack = {&stacks[t * kStack], 0, kStack}, fibers[t].uc_link = &scheduler;
      makecontext(&fibers[t], [] { body(); }, 0);
      finished[t] = false;
    }
    for (int waiting = kFibers; waiting;) {
      const int before = std::exchange(waiting, 0);
      for (int turn = 0; turn < kFibers; ++turn) {
        threadIdx.x = blockIdx.x % 2 ? kFibers - 1 - turn : turn;
        swapcontext(&scheduler, &fibers[threadIdx.x]);
        waiting += !finished[threadIdx.x];
      }
      STD_TORCH_CHECK(waiting == 0 || waiting == before, "some threads skipped a barrier");
    }
  }
}

}  // namespace

#include "../../csrc/cuda/kernels.cuh"

static_assert(kFibers == torchsar::cuda::kThreads);

struct Shim {
  static void run(const torchsar::Tensor&, const auto& job) { torchsar::cuda::run(job); }
};

STABLE_TORCH_LIBRARY(torchsar_shim, m) { torchsar::define_ops(m); }
STABLE_TORCH_LIBRARY_IMPL(torchsar_shim, CPU, m) { torchsar::Ops<Shim>::implement(m); }
