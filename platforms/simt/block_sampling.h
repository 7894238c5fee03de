// `sample`, with one block for each row.
#pragma once

#include "platforms/simt/sampling.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void sample_rows(const Sample op) {
  begin_kernel();
  for (int64_t row = blockIdx.x; row < op.T; row += gridDim.x) {
    const LogitRow<T> logits{op.logits.row<T>(row), int(op.V)};
    const uint32_t token = choose_token(RowSettings(op, row), logits);
    if (threadIdx.x == 0) op.out.as<int64_t>()[row] = token;
  }
}

void sample_in_blocks(const Sample& op, const Context& context) {
  with_float_type(op.logits.dtype, [&](auto type) {
    launch(sample_rows<decltype(type)>, blocks_for(op.T), kThreads, context, op);
  });
}

}  // namespace
}  // namespace opyard::OPYARD_TARGET
