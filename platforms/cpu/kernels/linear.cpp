#include "generated/ops/linear.h"

#include "platforms/cpu/gemm/dense.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const Linear& op, const Context& context) {
  const int threads = threads_for(context, dense::work(op.rows, op.weight));
  const int task_outputs =
      cpu_schedule::dense_task_outputs(op.rows, op.N, dense::kTileOutputs, threads);
  const dense::Product product{op.input, op.weight, op.bias, op.out,
                               op.rows,  op.N,      op.K,    task_outputs};
  with_half_type(op.input.dtype, [&](auto type) {
    parallel_for(threads, dense::task_count(op.rows, op.N, task_outputs),
                 [&](int64_t task) { dense::run_task<decltype(type)>(product, task); });
  });
}

}  // namespace

const Kernel linear = knows_revision(2, kernel_of<Linear, run>());

}  // namespace opyard::OPYARD_TARGET
