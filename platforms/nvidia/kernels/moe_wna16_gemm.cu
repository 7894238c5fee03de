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

// 64 outputs of weights that are not packed, over some of their groups. Columns past the last
// output read that one again, and their sums are never written.
template <class Format>
struct PlainPanel {
  using Plain = PlainWeights<Format>;
  static constexpr bool kPacked = false;

  struct Header {
    uint32_t scale_bits, zero_byte;
  };

  const Plain& all;
  int64_t expert, first_output;
  int first_group, groups, group_size;

  __device__ int64_t n(int column) const { return lesser(first_output + column, all.outputs - 1); }

  __device__ const void* piece(int column, uint32_t number) const {
    const int group_bytes = group_size / 8 * Format::kBits;
    return all.row(expert, n(column)) + first_group * group_bytes +
           number * DeviceRecord<Format>::kPieceBytes;
  }
  __device__ auto header_loader(int column) const {
    const uint16_t* scales = &all.scale(expert, n(column), first_group);
    const uint8_t* zeros = all.qzeros ? &all.zero_byte(expert, n(column), first_group) : nullptr;
    constexpr uint32_t kDefaultZeros = Format::kBits == 4 ? 0x88 : 0x80;
    return [=](int group) { return Header{scales[group], zeros ? zeros[group] : kDefaultZeros}; };
  }
  __device__ static ColumnHeader header(Header loaded, int column) {
    return {loaded.scale_bits, uint32_t(Plain::code_in(loaded.zero_byte, column))};
  }
};

// How many of the kTokens entries from `first` on come before `end` and before any padding.
template <int kTokens>
__device__ int count_listed(const MoeWna16Gemm& op, int64_t first, int64_t end) {
  const int32_t* routes = op.sorted_token_ids.as<int32_t>();
  int listed = 0;
  for (int start = 0; start < kTokens && listed == start; start += kWarpSize) {
    const int token = start + threadIdx.x % kWarpSize;
    const bool is_route =
        token < kTokens && first + token < end && routes[first + token] < op.routes;
    listed += __clz(~__brev(__ballot_sync(~0u, is_route)));  // the lanes before the first without
  }
  return listed;
}

template <class Format, class T, int kTokens>
__device__ void multiply_block(const MoeWna16Gemm& op, const PlainWeights<Format>& weights,
                               const PartialSums& sums, int64_t block, int64_t panel, int part) {
  const int64_t expert = op.expert_ids.as<int32_t>()[block], start = block * op.block_size_m;
  const int32_t total = *op.num_tokens_post_pad.as<int32_t>();
  const int32_t* routes = op.sorted_token_ids.as<int32_t>();
  const int64_t end = lesser(start + op.block_size_m, op.L), first_output = panel * kPanelWidth;
  const int groups = int(op.G) / sums.parts, first_group = part * groups;
  const PlainPanel<Format> columns{weights,     expert, first_output,
                                   first_group, groups, int(op.group_size)};
  for (int64_t first = start; first < end; first += kTokens) {
    const int listed = count_listed<kTokens>(op, first, end);
    // The block is checked only now, so that the three loads overlap.
    if (listed == 0 || start >= total || expert < 0 || expert >= op.E) return;

    const int32_t mine = threadIdx.x < listed ? routes[first + threadIdx.x] : -1;
    const T* row = nullptr;
    if (mine >= 0) row = op.input.row<T>(mine / int32_t(op.top_k)) + first_group * op.group_size;
    TileGemm<Format, T, kTokens>::run(columns, row, [&](int token, int column, float a, float b) {
      const int64_t route = routes[first + token], n = first_output + column;
      const float routing_weight = op.topk_weights.present ? op.topk_weights.as<float>()[route] : 1;
      begin_kernel();
      if (sums.parts > 1) {
        float* out = sums.of(route, part);
        out[n] = a * routing_weight;
        out[n + kGateWidth] = b * routing_weight;
        return;
      }
      T* out = op.output.as<T>() + route * op.N;
      if (n < op.N) out[n] = from_float<T>(a * routing_weight);
      if (n + kGateWidth < op.N) out[n + kGateWidth] = from_float<T>(b * routing_weight);
    });
    if (listed < kTokens) return;
  }
}

template <int kTokens>
constexpr int kResidentBlocks = kTokens <= 16 ? 4 : 2;

// It starts beside `clear`, and waits for that only to write.
template <class Format, class T, int kTokens>
__global__ __launch_bounds__(kGemmThreads, kResidentBlocks<kTokens>) void multiply(
    const MoeWna16Gemm op, const PlainWeights<Format> weights, const PartialSums sums) {
  const int64_t panels = ceil_div(op.N, kPanelWidth);
  for (int64_t task = blockIdx.x; task < op.blocks * panels * sums.parts; task += gridDim.x) {
    const int64_t tile = task / sums.parts;
    multiply_block<Format, T, kTokens>(op, weights, sums, tile / panels, tile % panels,
                                       task % sums.parts);
  }
  if (blockIdx.x == 0) begin_kernel();  // or with no routes it could end before `clear`
}

// Unlike a memset, a kernel lets the next one start early.
__global__ void clear(const ChunkGrid grid, Float16* halves) {
  begin_kernel();
  grid.for_each([&](int64_t, int64_t at, int64_t left) { store(halves + at, {}, left); });
}

template <class Format, class T>
void clear_and_multiply(const MoeWna16Gemm& op, const Scratch& scratch, const Context& context) {
  const bool is_split = scratch.parts > 1;
  const ChunkGrid halves{1, is_split ? 2 * scratch.floats : op.output.count()};
  launch(clear, halves.blocks(), kThreads, context, halves,
         static_cast<Float16*>(is_split ? scratch.sums.data : op.output.data));
  const PlainWeights<Format> weights(op.b_qweight, op.b_scales, op.b_qzeros);
  with_tile_tokens(tile_tokens(lesser(op.block_size_m, op.routes)), [&](auto tokens) {
    launch(multiply<Format, T, tokens()>, blocks_for(op.blocks * scratch.panels * scratch.parts),
           kGemmThreads, context, op, weights, scratch.sums);
  });
  if (is_split) sum_parts(scratch.sums, /*bias=*/{}, op.output, op.N, context);
}

void run(const MoeWna16Gemm& op, const Scratch& scratch, const Context& context) {
  if (op.output.count() == 0) return;
  with_integer_format(NvidiaFormats{}, op.bit, [&](auto format) {
    with_half_type(op.input.dtype, [&](auto type) {
      clear_and_multiply<decltype(format), decltype(type)>(op, scratch, context);
    });
  });
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, Scratch, run>();

}  // namespace opyard::nvidia
