// Every kernel, as `torchsar::cuda::run(job)`.
#pragma once

#include "backproject.cuh"
#include "decimate.cuh"
#include "rows.cuh"
