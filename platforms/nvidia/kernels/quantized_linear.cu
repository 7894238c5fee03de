#include "generated/ops/quantized_linear.h"

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/sum_parts.h"

namespace opyard::nvidia {
namespace {

bool rounds_to_fp8(const QuantizedLinear& op) {
  return op.activations == QuantizedLinear::Activations::fp8;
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
  const DenseShape shape{op.panels, op.K, op.layout.group_size, has_direct_kernel(op.layout),
                         has_panel_kernel(op.layout.format)};
  return dense_schedule(op.rows, shape, op.batch_invariant, gpu);
}

struct Scratch {
  const QuantizedLinear& op;
  Workspace& workspace;
  DenseSchedule schedule = schedule_of(op, /*aligned_results=*/true);
  Plan plan =
      schedule.planned ? Plan::take(workspace, schedule.blocks(op.rows), schedule.tile) : Plan{};
  uint16_t* reordered = workspace.take<uint16_t>(op.order.present ? op.rows * op.K : 0);
  Fp8Rows fp8_rows = Fp8Rows::take(workspace, rounds_to_fp8(op) ? op.rows * op.K : 0);
  // Whether the GEMM may have to leave float32 sums for `sum_parts`.
  bool has_sums = schedule.parts > 1 || op.bias.present || op.N % 4 != 0;
  uint32_t width = op.panels * kPanelWidth;
  float* sums = workspace.take<float>(has_sums ? op.rows * schedule.parts * width : 0);
};

// Route r is part r % parts of row r / parts.
__global__ void fill_plan(const Plan plan, const DenseSchedule schedule, int32_t rows) {
  begin_kernel();
  const int64_t at = first_thread();
  if (at == 0) *plan.total = plan.sorted_size;
  if (at < plan.blocks) plan.block_experts[at] = at % schedule.parts;
  if (at >= plan.sorted_size) return;
  const int64_t block = at / schedule.tile, within_block = at % schedule.tile;
  const int64_t row = block / schedule.parts * schedule.block_rows + within_block;
  const bool is_padding = within_block >= schedule.block_rows || row >= rows;
  plan.sorted[at] =
      is_padding ? rows * schedule.parts : row * schedule.parts + block % schedule.parts;
}

void run(const QuantizedLinear& op, const Scratch& scratch, const Context& context) {
  if (op.out.count() == 0) return;
  const Results whole{Results::rounded, op.out.data, uint32_t(op.N), op.bias.data};
  const bool writes_out =
      !scratch.has_sums || (adds_biases(scratch.schedule) && op.N % 4 == 0 && whole.is_aligned());
  const Results out = writes_out ? whole : Results{Results::float32, scratch.sums, scratch.width};
  const DenseSchedule schedule =
      out.is_aligned() ? scratch.schedule : schedule_of(op, /*aligned_results=*/false);
  if (schedule.planned) {
    launch(fill_plan, ceil_div(scratch.plan.sorted_size, kThreads), kThreads, context, scratch.plan,
           schedule, int32_t(op.rows));
  }

  Projection p(op.packed, op.layout, op.input.dtype, schedule.parts);
  p.schedule = schedule;
  p.routes = op.rows * schedule.parts;
  p.plan = scratch.plan;
  p.plan.blocks = schedule.blocks(op.rows);
  p.rows = {op.input.as<uint16_t>(), /*stride=*/op.K, /*routes_per_row=*/uint32_t(schedule.parts)};
  p.short_blocks = op.rows % schedule.block_rows != 0 ? schedule.parts : 0;
  p.out = out;
  p.rounds_to_fp8 = rounds_to_fp8(op);
  p.fp8_rows = scratch.fp8_rows;
  project(p, Routes{}, op.order, scratch.reordered, context);
  if (!writes_out) {
    sum_parts({scratch.sums, schedule.parts, scratch.width}, op.bias, op.out, op.N, context);
  }
}

}  // namespace

const Kernel quantized_linear = knows_revision(2, kernel_of<QuantizedLinear, Scratch, run>());

}  // namespace opyard::nvidia
