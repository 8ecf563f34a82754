// Every kernel, as `torchsar::cuda::run(job)`.
#pragma once

#include "backproject.cuh"
#include "decimate.cuh"
#include "polar.cuh"
#include "rows.cuh"
