// The projection for any shape, on any GPU from sm_80.

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/tile_gemm.h"

namespace opyard::nvidia {
namespace {

template <class Format>
struct PackedPanel {
  using Record = DeviceRecord<Format>;
  static constexpr bool kPacked = true;

  uint8_t* records;
  int64_t record_bytes;
  int record_count, record_channels;
  uint32_t record_pieces = record_channels / Record::kPieceChannels;
  uint32_t record_groups = Format::kHasSubgroups ? record_channels / kStepChannels<Format> : 1;
  int groups = record_count * record_groups, group_size = record_channels / record_groups;

  __device__ Record& record(int number) const {
    return *reinterpret_cast<Record*>(records + number * record_bytes);
  }
  __device__ const void* piece(int column, uint32_t number) const {
    return record(number / record_pieces).pieces(number % record_pieces) + column;
  }
  __device__ auto header_loader(int column) const {
    return [*this, column](uint32_t group) {
      return ColumnHeader::of(record(group / record_groups).headers(group % record_groups), column);
    };
  }
  __device__ static ColumnHeader header(ColumnHeader loaded, int) { return loaded; }
};

// With no plan, the layer is dense and the routes are in order.
template <class Format, class T, int kTokens>
__global__ __launch_bounds__(kGemmThreads, 2) void tiled(const Projection p) {
  begin_kernel();
  for (int64_t task = blockIdx.x; task < p.plan.blocks * p.weights.count; task += gridDim.x) {
    const int64_t block = task / p.weights.count, panel = task % p.weights.count;
    const int32_t expert = p.schedule.planned ? p.plan.block_experts[block] : 0;
    if (expert < 0) return;  // this block is unused, and so are all the later ones
    const auto route_of = [&](int token) -> int32_t {
      const int64_t place = block * kTokens + token;
      return p.schedule.planned ? p.plan.sorted[place] : place;
    };
    const int32_t mine = threadIdx.x < kTokens ? route_of(threadIdx.x) : p.routes;
    const T* row = mine < p.routes ? reinterpret_cast<const T*>(p.rows.of(mine)) : nullptr;
    const PackedPanel<Format> weights{p.weights.address(expert, panel), p.weights.record_bytes,
                                      int(p.weights.groups), p.group_size};
    TileGemm<Format, T, kTokens>::run(weights, row, [&](int token, int column, float a, float b) {
      if (!p.out.is_aligned()) {
        return p.out.write_unaligned<T>(route_of(token), panel * kGateWidth + column, {a, b});
      }
      p.with_writer<T, 1>(panel, column, /*swapped=*/false,
                          [&](auto write) { write(route_of(token), {{a, b}}); });
    });
  }
}

}  // namespace

template <class Format>
void project_tiled(const Projection& p, const Context& context) {
  const int64_t thread_blocks = blocks_for(p.plan.blocks * p.weights.count);
  with_half_type(p.dtype, [&](auto type) {
    with_tile_tokens(p.schedule.tile, [&](auto tokens) {
      launch(tiled<Format, decltype(type), tokens()>, thread_blocks, kGemmThreads, context, p);
    });
  });
}

template void project_tiled<OPYARD_FORMAT>(const Projection&, const Context&);

}  // namespace opyard::nvidia
