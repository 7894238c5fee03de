// The projection for any shape, on any GPU from sm_80.

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/tile_gemm.h"

namespace opyard::nvidia {
namespace {

struct PackedPanel {
  static constexpr bool kPacked = true;

  DevicePanels::Record& first;
  int64_t record_bytes;
  int groups, group_size;
  uint32_t group_pieces;

  __device__ auto& record(int group) const {
    return *reinterpret_cast<DevicePanels::Record*>(reinterpret_cast<char*>(&first) +
                                                    group * record_bytes);
  }
  __device__ const void* piece(int column, uint32_t number) const {
    return record(number / group_pieces).pieces() + number % group_pieces * kPanelWidth + column;
  }
  __device__ auto header(int column) const {
    return [*this, column](int group) {
      return Header{record(group).scales[column], record(group).zeros[column]};
    };
  }
  __device__ static uint32_t zero_in(uint32_t byte, int) { return byte; }
};

template <class T, int kBit, int kTokens>
__global__ __launch_bounds__(kGemmThreads, 2) void tiled(const Projection p) {
  begin_kernel();
  for (int64_t task = blockIdx.x; task < p.plan.blocks * p.weights.count; task += gridDim.x) {
    const int64_t block = task / p.weights.count, panel = task % p.weights.count;
    const int32_t expert = p.plan.block_experts[block];
    if (expert < 0) return;
    const int32_t* routes = p.plan.sorted + block * kTokens;
    const bool has_row = threadIdx.x < kTokens && routes[threadIdx.x] < p.routes;
    const T* row = has_row ? reinterpret_cast<const T*>(p.rows.of(routes[threadIdx.x])) : nullptr;
    const PackedPanel columns{p.weights.record(expert, panel, 0), p.weights.record_bytes,
                              int(p.weights.groups), p.group_size,
                              uint32_t(p.group_size / 32 * (kBit / 4))};
    TileGemm<T, kBit, kTokens>::run(columns, row, [&](int token, int column, float a, float b) {
      p.with_writer<T, 1>(panel, column, false,
                          [&](auto write) { write(routes[token], {{a, b}}); });
    });
  }
}

}  // namespace

void project_tiled(const Projection& p, const Context& context) {
  const int64_t blocks = blocks_for(p.plan.blocks * p.weights.count);
  with_variant<8, 16, 32, 64>(p.dtype, p.bit, p.schedule.tile, [&](auto type, auto bit, auto tile) {
    launch(tiled<decltype(type), bit(), tile()>, blocks, kGemmThreads, context, p);
  });
}

}  // namespace opyard::nvidia
