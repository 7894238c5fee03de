// The second kernel of batch-invariant attention whose keys were split. Unlike `merge_parts`, it
// adds a row's spans one by one, in the order that the wgmma kernel uses when it does not split.
#pragma once

#include "platforms/nvidia/attention/attention.h"
#include "platforms/nvidia/attention/base2_softmax.h"

namespace opyard::nvidia {

constexpr int kJoinThreads = 64;

// A thread takes one cell of the output: kCellWidth neighbouring numbers of a row.
template <class T, int kWidth>
static __global__ __launch_bounds__(kJoinThreads,
                                    1) void join_cells(const __grid_constant__ AttentionLaunch call,
                                                       uint32_t cells) {
  constexpr int kBatch = 16;          // parts whose loads are in flight together
  constexpr int kPartsPerBranch = 4;  // parts with no branch between them, so their work overlaps
  constexpr int kRowCells = kWidth / kCellWidth;
  const Attention& a = call.attention;
  const uint32_t at = blockIdx.x * kJoinThreads + threadIdx.x;
  const uint32_t number = min(at, cells - 1) / kRowCells, cell = at % kRowCells;
  const uint32_t heads = a.sizes.kv_heads * a.sizes.group;
  const QueryRow row{number / heads, number % heads};
  const int most_parts = call.grid.parts;
  const auto* of_part = call.partial.softmax + int64_t{number} * most_parts;
  const auto* sums = reinterpret_cast<const float4*>(call.partial_row(0, row)) + cell;
  compute_now(of_part, sums, a.out.row<T>(row.token, row.head));
  begin_kernel();
  // Invalid offsets may leave a row's count unwritten, so it is clamped.
  const int parts = min(call.partial.used_parts[number], most_parts);

  Base2Softmax all;
  float joined[4] = {};
#pragma unroll 1
  for (int first = 0; first < most_parts; first += kBatch) {
    // Unused parts are loaded and then ignored, so that no load waits for their count.
    Softmax loaded[kBatch];
    float4 loaded_sums[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i >= most_parts - first) continue;
      loaded[i] = of_part[i];
      loaded_sums[i] = sums[i * kRowCells];
    }
    of_part += kBatch;
    sums += kBatch * kRowCells;
    __syncthreads();  // stops ptxas from delaying each load until its use
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i % kPartsPerBranch == 0 && first + i >= parts) break;
      // A span with no keys changes nothing.
      const bool is_used = first + i < parts;
      const auto factors =
          all.absorb(is_used ? Base2Softmax{loaded[i].peak, loaded[i].total} : Base2Softmax{});
      for (int j = 0; j < 4; ++j) {
        joined[j] = factors.join(joined[j], is_used ? (&loaded_sums[i].x)[j] : 0);
      }
    }
  }
  if (at >= cells) return;
  for (float& sum : joined) sum = normalized(sum, all.normalizer());
  call.write_final_out<T>(row, kCellWidth * cell, joined);
  if (cell == 0 && a.lse) call.write_final_lse(row, all.lse());
}

template <class T, int kWidth>
static void join_spans(const AttentionLaunch& call, const Context& context) {
  if (call.grid.parts == 1) return;
  const uint32_t cells = call.attention.sizes.rows() * kWidth / kCellWidth;
  launch(join_cells<T, kWidth>, ceil_div(cells, kJoinThreads), kJoinThreads, context, call, cells);
}

}  // namespace opyard::nvidia
