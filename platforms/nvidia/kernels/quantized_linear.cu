#include "generated/ops/quantized_linear.h"

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/sum_parts.h"

namespace opyard::nvidia {
namespace {

bool rounds_to_fp8(const QuantizedLinear& op) {
  return op.activations == QuantizedLinear::Activations::fp8;
}

DenseShape shape_of(const QuantizedLinear& op) {
  return {op.panels, op.K, op.layout.group_size, has_direct_kernel(op.layout),
          has_panel_kernel(op.layout.format)};
}

// The choice for results that are not aligned needs no more workspace, whose size so does not
// depend on the address of `out`.
DenseSchedule schedule_of(const QuantizedLinear& op, bool aligned_results) {
  const Gpu gpu = gpu_at(op.input.device.index);
  if (rounds_to_fp8(op)) {
    require_fp8_tensor_cores(gpu);
    return fp8_dense_schedule(op.rows, op.panels, op.K / kSlab, aligned_results, op.batch_invariant,
                              gpu);
  }
  if (!aligned_results || !has_small_slabs(op.layout)) {
    return tiled_dense_schedule(op.batch_invariant ? kInvariantTiledTile : op.rows);
  }
  return dense_schedule(op.rows, shape_of(op), op.batch_invariant, gpu);
}

struct Call {
  const QuantizedLinear op;
  Workspace& workspace;
  DenseSchedule schedule = schedule_of(op, /*aligned_results=*/true);
  uint16_t* reordered = workspace.take<uint16_t>(op.order.present ? op.rows * op.K : 0);
  Fp8Rows fp8_rows = Fp8Rows::take(workspace, rounds_to_fp8(op) ? op.rows * op.K : 0);
  // Whether the GEMM may have to leave float32 sums for `sum_parts`.
  bool has_sums = schedule.parts > 1 || op.bias.present || op.N % 4 != 0;
  uint32_t width = op.panels * kPanelWidth;
  float* sums = workspace.take<float>(has_sums ? op.rows * schedule.parts * width : 0);
};

void run_call(const Call& call, const Context& context) {
  const QuantizedLinear& op = call.op;
  const Results whole{Results::rounded, op.out.data, uint32_t(op.N), op.bias.data};
  const bool writes_out =
      !call.has_sums || (adds_biases(call.schedule) && op.N % 4 == 0 && whole.is_aligned());
  const Results out = writes_out ? whole : Results{Results::float32, call.sums, call.width};
  DenseSchedule schedule =
      out.is_aligned() ? call.schedule : schedule_of(op, /*aligned_results=*/false);
  // The direct kernel cannot leave float32 sums. The streamed one has the same tile and parts.
  if (schedule.method == Method::direct && !writes_out) schedule.method = Method::streamed;

  Projection p(op.packed, op.layout, op.input.dtype, schedule.parts);
  p.schedule = schedule;
  p.routes = op.rows * schedule.parts;
  p.plan.blocks = schedule.blocks(op.rows);
  p.block_rows = schedule.block_rows;
  p.likely_experts = 1;
  p.rows = {op.input.as<uint16_t>(), /*stride=*/op.K, /*routes_per_row=*/uint32_t(schedule.parts)};
  p.out = out;
  p.rounds_to_fp8 = rounds_to_fp8(op);
  p.fp8_rows = call.fp8_rows;
  project(p, Routes{}, op.order, call.reordered, context);
  if (!writes_out) {
    sum_parts({call.sums, schedule.parts, call.width}, op.bias, op.out, op.N, context);
  }
}

QuantizedLinear some_rows(QuantizedLinear op, int64_t first, int64_t end) {
  op.rows = end - first;
  op.input.data = op.input.as<uint16_t>() + first * op.K;
  op.out.data = op.out.as<uint16_t>() + first * op.N;
  op.out.rank = 2;
  op.out.shape[0] = op.rows;
  op.out.shape[1] = op.N;
  return op;
}

struct Scratch {
  const QuantizedLinear& op;
  Workspace& workspace;
  bool may_have_two_calls = has_panel_kernel(op.layout.format) && !op.batch_invariant;
  int64_t first_rows =
      may_have_two_calls ? rows_of_first_call(op.rows, shape_of(op), gpu_at(op.input.device.index))
                         : op.rows;
  Call first{some_rows(op, 0, first_rows), workspace};
  Call second{some_rows(op, first_rows, op.rows), workspace};
};

void run(const QuantizedLinear&, const Scratch& scratch, const Context& context) {
  for (const Call* call : {&scratch.first, &scratch.second}) {
    if (call->op.out.count() > 0) run_call(*call, context);
  }
}

}  // namespace

const Kernel quantized_linear = knows_revision(2, kernel_of<QuantizedLinear, Scratch, run>());

}  // namespace opyard::nvidia
