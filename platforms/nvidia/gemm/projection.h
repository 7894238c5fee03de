// A GEMM of routes by their experts' packed weights, as its kernels see it.
#pragma once

#include "core/layout.h"
#include "platforms/nvidia/gemm/schedule.h"
#include "platforms/nvidia/pairs.h"
#include "platforms/simt/activations.h"
#include "platforms/simt/gemm/packing.h"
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

// Room for the rows once they are rounded to FP8, which the FP8 wgmma kernel reads.
struct Fp8Rows {
  uint8_t* codes;  // [rows][channels]
  float* scales;   // [slabs][rows]

  static Fp8Rows take(Workspace& workspace, int64_t elements) {
    return {workspace.take<uint8_t>(elements), workspace.take<float>(elements / kSlab)};
  }
};

// Which expert a route goes to. With no `topk_ids` there is only one.
struct Routes {
  Tensor topk_ids, expert_map;
  int64_t experts = 1;
  // If these are present, there is one row of results: the weighted sum of all the routes.
  Tensor routing_weights{};

  __device__ int32_t expert(int64_t route) const {
    return topk_ids.present ? expert_of(route, topk_ids, expert_map, experts) : 0;
  }
};

// A row for each route.
struct Results {
  // `activated` is SwiGLU, and `clamped` is swigluoai.
  enum Kind { activated, clamped, rounded, float32 };

  Kind kind;
  void* data;
  uint32_t width;  // a multiple of 4
  // Only some kernels know these: see `adds_biases`.
  const void* bias = nullptr;  // a row for each expert, or null
  float alpha = 0, limit = 0;  // of swigluoai

  // Four neighbouring results are stored at once. Only the tiled kernel and the FP8 wgmma
  // kernel can do without that.
  OPYARD_HOST_DEVICE bool is_aligned() const {
    return reinterpret_cast<uintptr_t>(data) % (4 * sizeof(uint16_t)) == 0;
  }

  // The biases of a column's two sums. Columns past the last get the last one's.
  template <class T>
  __device__ float2 biases_of(int32_t expert, uint32_t pair) const {
    const T* first = first_bias<T>(expert, pair);
    return {to_float(first[0]), to_float(first[is_gated() ? width : 1])};
  }
  template <class T>
  __device__ void prefetch_biases(int32_t expert, uint32_t pair) const {
    prefetch_line_to_l2(first_bias<T>(expert, pair));
    if (is_gated()) prefetch_line_to_l2(first_bias<T>(expert, pair) + width);
  }

  // Rounds a column's two sums, which are neighbours in the result, and stores them one by one.
  template <class T>
  __device__ void write_unaligned(int64_t route, int64_t pair, float2 sums) const {
    if (2 * pair >= width) return;
    T* to = static_cast<T*>(data) + route * width + 2 * pair;
    to[0] = from_float<T>(sums.x);
    to[1] = from_float<T>(sums.y);
  }

 private:
  __device__ bool is_gated() const { return kind == activated || kind == clamped; }

  template <class T>
  __device__ const T* first_bias(int64_t expert, uint32_t pair) const {
    const T* all = static_cast<const T*>(bias);
    if (is_gated()) return all + expert * 2 * width + pair;
    return all + expert * width + min(2 * pair, width - 2);
  }
};

// Whether the rings of Hopper's kernels have room for the slabs of these weights.
inline bool has_small_slabs(const Layout& layout) {
  constexpr int kMostSlabBytes = 10 << 10;
  return kSlab / layout.group_size * record_bytes(layout.format, layout.group_size) <=
         kMostSlabBytes;
}

inline bool has_direct_kernel(const Layout& layout) {
  return layout.format == Format::int4 && layout.group_size == kSlab;
}

constexpr bool has_panel_kernel(Format format) {
  return format == Format::int4 || format == Format::int8;
}

inline void require_fp8_tensor_cores(const Gpu& gpu) {
  if (gpu.is_hopper) return;
  fail(OPYARD_UNSUPPORTED_ERROR, "activations: fp8 needs Hopper, and a build for sm_90");
}

struct Projection {
  Panels weights;
  Format format;
  DType dtype;  // of the rows
  int group_size;
  int parts;       // for split-K: each part of the channels runs as an expert
  int slabs;       // in a panel, or in each of its parts
  int slab_bytes;  // of one panel
  // If a row is not whole slabs, its last slab starts so much sooner. The channels that it shares
  // with the slab before it count as zeros there.
  int overlap, overlap_bytes;

  // The caller sets the rest.
  Schedule schedule{};
  int32_t routes = 0;  // their number, which is also the value that pads a block
  Plan plan{};         // only `blocks` counts if the schedule is not planned
  int block_rows = 0;  // the rows in each block of a dense layer; 0 for experts
  // Experts 0 to likely_experts - 1 probably have routes, so their weights are prefetched while the
  // earlier kernels still run. A dense layer counts as one expert.
  int likely_experts = 0;
  Rows rows{};
  Results out{};
  bool rounds_to_fp8 = false;
  Fp8Rows fp8_rows{};
  // The kernel before this one wrote only `rows`. So this one can read the plan and the weights
  // while that one still runs.
  bool starts_early = false;

  Projection(const Tensor& packed, const Layout& layout, DType dtype, int parts = 1)
      : weights(packed),
        format(layout.format),
        dtype(dtype),
        group_size(layout.group_size),
        parts(parts),
        slabs(ceil_div(weights.groups * group_size, kSlab) / parts),
        slab_bytes(kSlab / group_size * weights.record_bytes),
        overlap((kSlab - weights.groups * group_size % kSlab) % kSlab),
        overlap_bytes(overlap / group_size * weights.record_bytes) {}

  __device__ void wait_for_plan() const {
    if (!starts_early) begin_kernel();
  }
  __device__ void wait_for_rows() const {
    if (starts_early) begin_kernel();
  }

  // Gives `body` a `write(route, sums)` for one or two neighbouring columns of a panel, which may
  // come swapped. Each has its own sum and that of the column 32 further on. Padding is skipped
  // without a branch, so that many writes overlap.
  template <class T, int kColumns, bool kCanClamp = false, class Body>
  __device__ __forceinline__ void with_writer(int panel, int column, bool swapped,
                                              Body body) const {
    // `finish` turns a column's two sums into one Result, of which a row has `row_results`.
    const auto writer = [&](uint32_t row_results, auto finish) {
      using Result = decltype(finish(float2{}));
      const uint32_t at = panel * kGateWidth + column;
      const uint32_t end_route = at < row_results ? routes : 0;
      const uint32_t row_bytes = row_results * sizeof(Result);
      char* first = reinterpret_cast<char*>(static_cast<Result*>(out.data) + at);
      return [=](uint32_t route, const float2(&sums)[kColumns]) {
        Result results[kColumns];
        for (int i = 0; i < kColumns; ++i) results[i] = finish(sums[i]);
        const Result a = results[0], b = results[kColumns - 1];
        results[0] = swapped ? b : a;
        results[kColumns - 1] = swapped ? a : b;
        store_if(route < end_route, first + uint64_t{route} * row_bytes, results);
      };
    };
    if (out.kind == Results::activated) {
      body(writer(out.width,
                  [](float2 s) { return from_float<T>(s.x * quick_sigmoid(s.x) * s.y); }));
    } else if (kCanClamp && out.kind == Results::clamped) {
      body(writer(out.width, [alpha = out.alpha, limit = out.limit](float2 s) {
        return from_float<T>(swigluoai(s.x, s.y, alpha, limit));
      }));
    } else if (out.kind == Results::rounded) {
      body(writer(out.width / 2, [](float2 s) { return round_pair<T>(s); }));
    } else {
      body(writer(out.width / 2, [](float2 s) { return s; }));
    }
  }
};

// With an `order`, each route's row is first copied to `reordered`, as its expert was packed.
void project(Projection, const Routes&, const Tensor& order, uint16_t* reordered, const Context&);

// The files that define these are compiled once for each format, as OPYARD_FORMAT.
template <class Format>
void project_streamed(const Projection&, const Routes&, const Context&);
template <class Format>
void project_wgmma(const Projection&, const Context&);
template <class Format>
void project_tiled(const Projection&, const Context&);

// For the weights of `has_direct_kernel`, and for those of `has_panel_kernel`.
void project_directly(const Projection&, const Routes&, const Context&);
void project_panel_wgmma(const Projection&, const Routes&, const Context&);

// For FP8 weights in groups of a slab, and rows that are rounded to FP8.
void project_fp8_wgmma(const Projection&, const Context&);

}  // namespace opyard::nvidia
