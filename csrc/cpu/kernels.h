// Every kernel, in the namespace TORCHSAR_ISA and with vectors of TORCHSAR_VECTOR_BYTES.
#pragma once

#include "simd.h"

#include "backproject.h"
#include "cut.h"
#include "decimate.h"
#include "gradient.h"
#include "pad.h"
#include "resample.h"
#include "rotate.h"
#include "sample.h"

void torchsar::TORCHSAR_ISA::dispatch(const Job& job) {
  std::visit([](const auto& chosen) { run(chosen); }, job);
}
