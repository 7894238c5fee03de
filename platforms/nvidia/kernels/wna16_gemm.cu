#include "generated/ops/wna16_gemm.h"

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/sum_parts.h"

namespace opyard::nvidia {
namespace {

struct Scratch {
  const Wna16Gemm& op;
  Workspace& workspace;
  DenseSchedule schedule =
      dense_schedule(op.rows, op.panels, op.K, op.group_size, gpu_at(op.input.device.index));
  int64_t routes = op.rows * schedule.parts,
          blocks = ceil_div(op.rows, schedule.rows) * schedule.parts;
  RouteSort::Outputs plan{workspace.take<int32_t>(schedule.planned * blocks * schedule.tile),
                          workspace.take<int32_t>(schedule.planned * blocks),
                          workspace.take<int32_t>(schedule.planned), blocks * schedule.tile,
                          blocks};
  uint16_t* reordered = workspace.take<uint16_t>(op.order.present * op.rows * op.K);
  // Whether the GEMM can write the result itself, or leaves float32 sums for `sum_parts`.
  bool direct = schedule.parts == 1 && !op.bias.present && op.N % 4 == 0 &&
                reinterpret_cast<uintptr_t>(op.out.data) % 8 == 0;
  uint32_t width = op.panels * kPanelWidth;
  float* sums = workspace.take<float>(!direct * routes * width);
};

// Route r is part r % parts of row r / parts.
__global__ void lay_out(const RouteSort::Outputs plan, const DenseSchedule s, int32_t rows) {
  begin_kernel();
  const int64_t at = first_thread(), block = at / s.tile,
                row = block / s.parts * s.rows + at % s.tile;
  if (at == 0) *plan.total = plan.sorted_size;
  if (at < plan.blocks) plan.block_experts[at] = at % s.parts;
  if (at >= plan.sorted_size) return;
  plan.sorted[at] =
      at % s.tile < s.rows && row < rows ? row * s.parts + block % s.parts : rows * s.parts;
}

void run(const Wna16Gemm& op, const Scratch& s, const Context& context) {
  if (op.out.count() == 0) return;
  if (s.schedule.planned) {
    launch(lay_out, ceil_div(s.plan.sorted_size, kThreads), kThreads, context, s.plan, s.schedule,
           int32_t(op.rows));
  }
  const Rows rows{op.input.as<uint16_t>(), op.K, uint32_t(s.schedule.parts)};
  const Results out = s.direct ? Results{Results::rounded, op.out.data, uint32_t(op.N)}
                               : Results{Results::float32, s.sums, s.width};
  project({DevicePanels(op.packed), op.input.dtype, int(op.bit), int(op.group_size), s.schedule,
           int32_t(s.routes), s.plan, rows, out, false, s.schedule.parts},
          {}, op.order, s.reordered, context);
  if (!s.direct) sum_parts({s.sums, s.schedule.parts, s.width}, op.bias, op.out, op.N, context);
}

}  // namespace

const Kernel wna16_gemm = kernel_of<Wna16Gemm, Scratch, run>();

}  // namespace opyard::nvidia
