#include "platforms/nvidia/gemm/projection.h"

namespace opyard::nvidia {
namespace {

__global__ void reorder(const Routes routes, int32_t count, const Tensor order, const Rows rows,
                        uint16_t* out) {
  begin_kernel();
  const int64_t width = order.shape[1];
  for (int64_t route = blockIdx.x; route < count; route += gridDim.x) {
    const int32_t expert = routes.expert(route);
    for (int64_t k = threadIdx.x; expert >= 0 && k < width; k += kThreads) {
      const uint32_t channel = order.row<uint32_t>(expert)[k];
      out[route * width + k] = channel < width ? rows.of(route)[channel] : 0;
    }
  }
}

}  // namespace

void project(Projection p, const Routes& routes, const Tensor& order, uint16_t* reordered,
             const Context& context) {
  if (order.present) {
    const int32_t count = p.routes / p.parts;
    p.rows.routes_per_row /= p.parts;
    launch(reorder, blocks_for(count), kThreads, context, routes, count, order, p.rows, reordered);
    p.rows = {reordered, order.shape[1], uint32_t(p.parts)};
  }
  if (p.schedule.method == Method::streamed) project_streamed(p, routes, context);
  if (p.schedule.method == Method::wgmma) project_wgmma(p, context);
  if (p.schedule.method == Method::tiled) project_tiled(p, context);
}

}  // namespace opyard::nvidia
