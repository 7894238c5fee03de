#include "generated/ops/batched_linear.h"

#include "platforms/cpu/gemm/dense.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

// The matrix that is left of a tensor of three axes when one of the first two is fixed.
Tensor select(Tensor tensor, int axis, int64_t index) {
  tensor.data = tensor.as<char>() + index * tensor.strides[axis] * tensor.item_size();
  for (--tensor.rank; axis < tensor.rank; ++axis) {
    tensor.shape[axis] = tensor.shape[axis + 1];
    tensor.strides[axis] = tensor.strides[axis + 1];
  }
  return tensor;
}

void run(const BatchedLinear& op, const Context& context) {
  const int64_t tasks_per_head = dense::task_count(op.T, op.N);
  const int threads = threads_for(context, dense::work(op.T, op.weight));
  with_half_type(op.input.dtype, [&](auto type) {
    parallel_for(threads, op.heads * tasks_per_head, [&](int64_t task) {
      const int64_t head = task / tasks_per_head;
      const Tensor input = select(op.input, 1, head), weight = select(op.weight, 0, head);
      const Tensor no_bias{}, out = select(op.out, 1, head);
      const dense::Product product{input, weight, no_bias, out, op.T, op.N, op.K};
      dense::run_task<decltype(type)>(product, task % tasks_per_head);
    });
  });
}

}  // namespace

const Kernel batched_linear = knows_revision(2, kernel_of<BatchedLinear, run>());

}  // namespace opyard::OPYARD_TARGET
