#include "generated/ops/moe_wna16_gemm.h"

#include "platforms/nvidia/gemm/schedule.h"
#include "platforms/nvidia/gemm/sum_parts.h"
#include "platforms/nvidia/gemm/tile_gemm.h"

namespace opyard::nvidia {
namespace {

struct Scratch {
  const MoeWna16Gemm& op;
  Workspace& workspace;
  int64_t panels = ceil_div(op.N, kPanelWidth), width = panels * kPanelWidth;
  int parts = tiled_parts(lesser(op.blocks, op.routes) * panels, op.G, op.group_size,
                          gpu_at(op.input.device.index));
  int64_t floats = parts > 1 ? op.routes * parts * width : 0;
  PartialSums sums{workspace.take<float>(floats), parts, width};
};

// Columns past the last one read it again, and are never written.
struct PlainPanel {
  static constexpr bool kPacked = false;

  const Wna16& all;
  int64_t expert, first;
  int first_group, groups, group_size;

  __device__ int64_t n(int column) const { return lesser(first + column, all.rows - 1); }
  __device__ const void* piece(int column, uint32_t number) const {
    return all.row(expert, n(column)) + first_group * (group_size / 8 * all.bit) +
           number * kPieceBytes;
  }
  __device__ auto header(int column) const {
    const uint16_t* scales = &all.scale(expert, n(column), first_group);
    const uint8_t* zeros = all.qzeros ? &all.zero_byte(expert, n(column), first_group) : nullptr;
    const uint32_t middle = all.bit == 4 ? 0x88 : 0x80;
    return [=](int group) { return Header{scales[group], zeros ? zeros[group] : middle}; };
  }
  __device__ uint32_t zero_in(uint32_t byte, int column) const { return all.field(byte, column); }
};

template <class T, int kBit, int kTokens>
__device__ void multiply_block(const MoeWna16Gemm& op, const Wna16& weights,
                               const PartialSums& sums, int64_t block, int64_t panel, int part) {
  const int64_t expert = op.expert_ids.as<int32_t>()[block], start = block * op.block_size_m;
  const int32_t total = *op.num_tokens_post_pad.as<int32_t>();
  const int32_t* routes = op.sorted_token_ids.as<int32_t>();
  const int64_t end = lesser(start + op.block_size_m, op.L);
  const int share_of_groups = int(op.G) / sums.parts, group = part * share_of_groups;
  const PlainPanel columns{weights, expert,          panel * kPanelWidth,
                           group,   share_of_groups, int(op.group_size)};
  for (int64_t first = start; first < end; first += kTokens) {
    int listed = 0;  // before the first padding
    for (int turn = 0; turn < kTokens && listed == turn; turn += kWarpSize) {
      const int token = turn + threadIdx.x % kWarpSize;
      listed += __clz(~__brev(__ballot_sync(
          ~0u, token < kTokens && first + token < end && routes[first + token] < op.routes)));
    }
    // Only now, so that the three loads overlap.
    if (listed == 0 || start >= total || expert < 0 || expert >= op.E) return;

    const int32_t mine = threadIdx.x < listed ? routes[first + threadIdx.x] : -1;
    const T* row =
        mine >= 0 ? op.input.row<T>(mine / int32_t(op.top_k)) + group * op.group_size : nullptr;
    TileGemm<T, kBit, kTokens>::run(columns, row, [&](int token, int column, float a, float b) {
      const int64_t route = routes[first + token], n = columns.first + column;
      const float share = op.topk_weights.present ? op.topk_weights.as<float>()[route] : 1;
      begin_kernel();
      if (sums.parts > 1) {
        float* out = sums.of(route, part);
        out[n] = a * share, out[n + kGateWidth] = b * share;
        return;
      }
      T* out = op.output.as<T>() + route * op.N;
      if (n < op.N) out[n] = from_float<T>(a * share);
      if (n + kGateWidth < op.N) out[n + kGateWidth] = from_float<T>(b * share);
    });
    if (listed < kTokens) return;
  }
}

// It starts beside `clear`, and waits for that only to write.
template <class T, int kBit, int kTokens>
__global__ __launch_bounds__(kGemmThreads,
                             kTokens <= 16 ? 4 : 2) void multiply(const MoeWna16Gemm op,
                                                                  const Wna16 weights,
                                                                  const PartialSums sums) {
  const int64_t panels = ceil_div(op.N, kPanelWidth);
  for (int64_t task = blockIdx.x; task < op.blocks * panels * sums.parts; task += gridDim.x) {
    const int64_t tile = task / sums.parts;
    multiply_block<T, kBit, kTokens>(op, weights, sums, tile / panels, tile % panels,
                                     task % sums.parts);
  }
  if (blockIdx.x == 0) begin_kernel();  // or with no routes it could end before `clear`
}

// Unlike a memset, a kernel lets the next one start early.
__global__ void clear(const ChunkGrid grid, Float16* output) {
  begin_kernel();
  grid.for_each([&](int64_t, int64_t at, int64_t left) { store(output + at, {}, left); });
}

void run(const MoeWna16Gemm& op, const Scratch& s, const Context& context) {
  if (op.output.count() == 0) return;
  const ChunkGrid halves{1, s.floats ? 2 * s.floats : op.output.count()};
  launch(clear, halves.blocks(), kThreads, context, halves,
         static_cast<Float16*>(s.floats ? s.sums.data : op.output.data));
  const Wna16 weights(op.b_qweight, op.b_scales, op.b_qzeros, op.bit);
  const int64_t blocks = blocks_for(op.blocks * s.panels * s.parts);
  const int tokens = tile_tokens(lesser(op.block_size_m, op.routes));
  with_variant<8, 16, 32, 64>(op.input.dtype, op.bit, tokens, [&](auto type, auto bit, auto tile) {
    launch(multiply<decltype(type), bit(), tile()>, blocks, kGemmThreads, context, op, weights,
           s.sums);
  });
  if (s.floats) sum_parts(s.sums, {}, op.output, op.N, context);
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, Scratch, run>();

}  // namespace opyard::nvidia
