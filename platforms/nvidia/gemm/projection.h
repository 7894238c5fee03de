// A GEMM of routes by their experts' packed weights, as its three kernels see it.
#pragma once

#include "platforms/nvidia/dequantize.h"
#include "platforms/nvidia/gemm/schedule.h"
#include "platforms/simt/packing.h"
#include "platforms/simt/route_sort.h"

namespace opyard::nvidia {

// Where a route's activations are.
struct Rows {
  const uint16_t* data;
  int64_t stride;
  uint32_t routes_per_row;

  __device__ uint32_t number_of(uint32_t route) const { return route / routes_per_row; }
  __device__ const uint16_t* of(uint32_t route) const { return data + number_of(route) * stride; }
};

// Which expert a route goes to. With no `topk_ids` there is only one.
struct Routes {
  Tensor topk_ids, expert_map;
  int64_t experts = 1;
  Tensor shares{};  // if present, the one row of results is the weighted sum of all the routes

  __device__ int32_t expert(int64_t route) const {
    return topk_ids.present ? expert_of(route, topk_ids, expert_map, experts) : 0;
  }
};

// A row for each route.
struct Results {
  enum Kind { activated, rounded, float32 };

  Kind kind;
  void* data;
  uint32_t width;  // a multiple of 4
};

struct Projection {
  DevicePanels weights;
  DType dtype;
  int bit, group_size;
  Schedule schedule;
  int32_t routes;           // also the value that pads a block
  RouteSort::Outputs plan;  // only `blocks` counts if the schedule is not planned
  Rows rows;
  Results out;
  // Two launches behind whatever wrote the plan and the weights, it can start on those while the
  // kernel before it still runs.
  bool starts_early;
  int parts = 1;  // with more, expert e is the eth part of the channels of a single one
  int slabs = weights.groups * group_size / kSlab / parts;
  int slab_bytes = kSlab / group_size * weights.record_bytes;  // of a panel

  __device__ void wait_for_plan() const {
    if (!starts_early) begin_kernel();
  }
  __device__ void wait_for_rows() const {
    if (starts_early) begin_kernel();
  }

  // Gives `body` a `write(route, sums)` for one or two neighbouring columns of a panel, which may
  // come swapped. Each has its own sum and that of the column 32 further on. Padding is skipped
  // without a branch, so that many writes overlap.
  template <class T, int kColumns, class Body>
  __device__ __forceinline__ void with_writer(int panel, int column, bool swapped,
                                              Body body) const {
    const auto writer = [&](uint32_t row_width, auto finish) {
      using Result = decltype(finish(float2{}));
      const uint32_t at = panel * kGateWidth + column, limit = at < row_width ? routes : 0;
      char* first = reinterpret_cast<char*>(static_cast<Result*>(out.data) + at);
      return [=, pitch = uint32_t(row_width * sizeof(Result))](uint32_t route,
                                                               const float2(&sums)[kColumns]) {
        Result results[kColumns];
        for (int i = 0; i < kColumns; ++i) results[i] = finish(sums[i]);
        const Result a = results[0], b = results[kColumns - 1];
        results[0] = swapped ? b : a, results[kColumns - 1] = swapped ? a : b;
        store_if(route < limit, first + uint64_t{route} * pitch, results);
      };
    };
    if (out.kind == Results::activated) {
      body(writer(out.width,
                  [](float2 s) { return from_float<T>(s.x * quick_sigmoid(s.x) * s.y); }));
    } else if (out.kind == Results::rounded) {
      body(writer(out.width / 2, [](float2 s) { return round_pair<T>(s); }));
    } else {
      body(writer(out.width / 2, [](float2 s) { return s; }));
    }
  }
};

// With an `order`, each route's row is first copied to `reordered` as its expert was packed.
void project(Projection, const Routes&, const Tensor& order, uint16_t* reordered, const Context&);

void project_streamed(const Projection&, const Routes&, const Context&);
void project_wgmma(const Projection&, const Context&);
void project_tiled(const Projection&, const Context&);

}  // namespace opyard::nvidia
