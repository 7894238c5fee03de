#include "platforms/nvidia/gemm/projection.h"

#include "generated/decoders/nvidia.h"

namespace opyard::nvidia {
namespace {

__global__ void reorder(const Routes routes, int32_t count, const Tensor order, const Rows rows,
                        uint16_t* out) {
  begin_kernel();
  const int64_t width = order.shape[1];
  for (int64_t route = blockIdx.x; route < count; route += gridDim.x) {
    const int32_t expert = routes.expert(route);
    if (expert < 0) continue;
    for (int64_t k = threadIdx.x; k < width; k += kThreads) {
      const uint32_t channel = order.row<uint32_t>(expert)[k];
      out[route * width + k] = channel < width ? rows.of(route)[channel] : 0;
    }
  }
}

}  // namespace

void project(Projection p, const Routes& routes, const Tensor& order, uint16_t* reordered,
             const Context& context) {
  if (order.present) {
    // With split-K, one copy of a row serves all its parts.
    const int32_t copies = p.routes / p.parts;
    const Rows source{p.rows.data, p.rows.stride, p.rows.routes_per_row / p.parts};
    launch(reorder, blocks_for(copies), kThreads, context, routes, copies, order, source,
           reordered);
    p.rows = {reordered, order.shape[1], uint32_t(p.parts)};
  }
  with_format(NvidiaFormats{}, p.format, [&](auto format) {
    switch (p.schedule.method) {
      case Method::direct:
        if constexpr (decltype(format)::kFormat == Format::int4)
          return project_directly(p, routes, context);
        break;
      case Method::streamed:
        return project_streamed<decltype(format)>(p, routes, context);
      case Method::panel_wgmma:
        return project_panel_wgmma(p, routes, context);
      case Method::wgmma:
        if constexpr (decltype(format)::kFormat == Format::fp8) {
          if (p.rounds_to_fp8) return project_fp8_wgmma(p, context);
        }
        return project_wgmma<decltype(format)>(p, context);
      case Method::tiled:
        return project_tiled<decltype(format)>(p, context);
    }
    fail(OPYARD_UNSUPPORTED_ERROR, "the schedule names no kernel");
  });
}

}  // namespace opyard::nvidia
