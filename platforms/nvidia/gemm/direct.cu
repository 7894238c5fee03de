// The projection of one token by a small matrix, on Hopper, for int4 weights in groups of a slab.
// Its time is mostly latency. So it has no ring, it gives every multiprocessor a share, and it runs
// few instructions between its wait and its last store.
//
// A thread block takes a tile of one panel: the eight columns from 8i on, and from 32 + 8i on. Its
// warps share out the slabs and, where it sums the token's routes, those too. A warp takes up to
// four slabs. With g = lane / 4 and t = lane % 4:
//
//   weights   the lane loads piece t of each slab, for columns g and g + 32 of the tile
//   token     mma's column 2s has the channels of slab s, so one set of registers serves all four
//   sums      lane t keeps the product with slab t, for which it has the right column

#include "platforms/nvidia/formats/int4.h"
#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/ptx_hopper.h"
#include "platforms/nvidia/spread.h"
#include "platforms/simt/divisor.h"

namespace opyard::nvidia {
namespace {

using Record = DeviceRecord<Int4>;
constexpr int kSlabBytes = record_bytes(Format::int4, kSlab);
constexpr int kTileColumns = kGateWidth / kDirectPanelTiles;
constexpr int kRegisters = 65536 / (kResidentDirectWarps * kWarpSize) / 8 * 8;

enum class Role { dense, gate_up, down };

struct DirectLaunch {
  DirectSplit split;
  Divisor by_tiles, by_parts;
  int part_slabs;
};

template <class T>
class TileProduct {
 public:
  __device__ TileProduct(const Projection& p, uint32_t tile, int first_slab, int slabs,
                         const uint16_t* row)
      : column_(tile % kDirectPanelTiles * kTileColumns + lane() / 4),
        slabs_(slabs),
        slab_(p.weights.data +
              (int64_t{tile / kDirectPanelTiles} * p.slabs + first_slab) * kSlabBytes),
        token_(row + (first_slab + min(lane() / 8, slabs - 1)) * kSlab +
               lane() % 4 * Record::kPieceChannels) {
    compute_now(slab_, token_);
  }

  __device__ void choose_expert(int64_t offset) { slab_ += offset; }

  // The four tiles of a panel share this out, in runs that suit the memory.
  __device__ void prefetch() const {
    const int slab = column_ / kTileColumns;
    if (slab < slabs_ && lane() == 0) prefetch_to_l2(slab_ + slab * kSlabBytes, kSlabBytes);
  }

  // The last slab stands in for those past it, whose sums are dropped.
  __device__ void load_weights() {
    const auto record = [&](int slab) -> Record& {
      return *reinterpret_cast<Record*>(slab_ + min(slab, slabs_ - 1) * kSlabBytes);
    };
#pragma unroll
    for (int i = 0; i < 2 * kDirectSlabs; ++i) {
      codes_[i / 2][i % 2] = load_once<kLineBytes>(record(i / 2).step_pieces(lane() % 4) +
                                                   i % 2 * kGateWidth + column_);
    }
    const Int4::Header& header = record(lane() % 4).header;
    for (int half = 0; half < 2; ++half) {
      zeros_[half] = load_here(&header.zero[half * kGateWidth + column_]);
      scales_[half] = load_here(&header.scale[half * kGateWidth + column_]);
    }
  }

  __device__ void load_token() {
    for (int i = 0; i < 4; ++i) pairs_[i] = reinterpret_cast<const uint4*>(token_)[i];
  }

  // Gives a quad's shares of its two sums.
  __device__ float2 multiply() const {
    const float2 products = multiply_slabs();
    if (lane() % 4 >= slabs_) return {};
    return {products.x * widen<T>(scales_[0]), products.y * widen<T>(scales_[1])};
  }

 private:
  using Decoder = PairDecoder<Int4, T>;

  // Field f of a piece's word w holds its pair of channels number 4f + w.
  __device__ float2 multiply_slabs() const {
    float2 mine;
#pragma unroll
    for (int slab = 0; slab < kDirectSlabs; ++slab) {
      ColumnHeader headers[2];
      for (int half = 0; half < 2; ++half) {
        headers[half].zero = __shfl_sync(~0u, zeros_[half], slab, /*width=*/4);
      }
      float products[4] = {};
#pragma unroll
      for (int step = 0; step < 8; ++step) {
        const int word = step / 2, field = step % 2 * 2;
        uint32_t weights[4];
        for (int i = 0; i < 4; ++i) {
          const uint32_t codes = (&codes_[slab][i % 2].x)[word] >> 4 * (field + i / 2);
          weights[i] = pair_bits(Decoder::values(headers[i % 2], codes));
        }
        mma<T>(products, weights, (&pairs_[field].x)[word], (&pairs_[field + 1].x)[word]);
      }
      if (slab == 0 || lane() % 4 == slab) mine = {products[0], products[2]};
    }
    return mine;
  }

  const int column_;
  const int slabs_;
  uint8_t* slab_;  // the first
  const uint16_t* token_;
  uint4 pairs_[4];  // of the token's channels
  uint4 codes_[kDirectSlabs][2];
  uint32_t zeros_[2], scales_[2];  // of slab t
};

__device__ float2 quad_sum(float2 mine) {
  for (int distance = 1; distance < 4; distance *= 2) {
    mine.x += shuffle_xor(mine.x, distance);
    mine.y += shuffle_xor(mine.y, distance);
  }
  return mine;
}

template <class T, Role kRole>
__global__ __maxnreg__(kRegisters) void multiply_directly(
    const __grid_constant__ Projection p, const __grid_constant__ Routes routes,
    const __grid_constant__ DirectLaunch call) {
  __shared__ float2 of_warp[kMostDirectWarps][kTileColumns];
  const int warp = uniform_warp(), quad = lane() / 4;
  const uint32_t tile = call.by_tiles.remainder(blockIdx.x);
  const uint32_t route =
      kRole == Role::down ? call.by_parts.quotient(warp) : call.by_tiles.quotient(blockIdx.x);
  const int first_slab = call.by_parts.remainder(warp) * call.part_slabs;
  const uint16_t* row =
      p.rows.data + (kRole == Role::down || p.rows.routes_per_row == 1 ? route * p.rows.stride : 0);
  TileProduct<T> product(p, tile, first_slab, min(call.part_slabs, p.slabs - first_slab), row);
  // A column's two sums give one result if they are gated, and otherwise two neighbours.
  const uint32_t column = tile * kTileColumns + quad;
  T* out = static_cast<T*>(p.out.data) +
           (kRole == Role::gate_up ? route * p.out.width + column : 2 * column);
  int64_t expert_bytes = p.weights.count * p.slabs * kSlabBytes;
  compute_now(out, expert_bytes);
  if (kRole == Role::dense) product.prefetch();
  if (kRole != Role::down) begin_kernel();

  const int32_t expert = kRole == Role::dense
                             ? 0
                             : expert_of(route, routes.topk_ids, routes.expert_map, routes.experts);
  float routing_weight = 1;
  if (kRole == Role::down)
    routing_weight = float_at(routes.routing_weights.data, routes.routing_weights.dtype, route);
  if (expert >= 0) {
    product.choose_expert(expert * expert_bytes);
    product.load_weights();
  }
  float2 biases{};
  if (kRole == Role::dense && p.out.bias) biases = p.out.biases_of<T>(0, column);
  if (kRole == Role::down) begin_kernel();  // the kernel before wrote only the rows
  product.load_token();
  // Behind a barrier and a branch, ptxas cannot put some loads off, which would make them wait for
  // the memory one after another.
  if (kRole != Role::down) __syncthreads();

  float2 sums{};
  if (expert >= 0 && first_slab < p.slabs) {
    sums = quad_sum(product.multiply());
    sums = {sums.x * routing_weight, sums.y * routing_weight};
  }
  if (lane() % 4 == 0) of_warp[warp][quad] = sums;
  __syncthreads();
  if (warp != 0) return;

  float2 total{};
#pragma unroll
  for (int first = 0; first < kMostDirectWarps; first += 4) {
    const int other = first + lane() % 4;
    const float2 theirs = other < call.split.warps() ? of_warp[other][quad] : float2{};
    total = {total.x + theirs.x, total.y + theirs.y};
  }
  total = quad_sum(total);
  if constexpr (kRole == Role::gate_up) {
    store_if(lane() % 4 == 0, out, from_float<T>(total.x * quick_sigmoid(total.x) * total.y));
  } else {
    store_if(lane() % 4 == 0 && 2 * column < p.out.width, out,
             round_pair<T>(total.x + biases.x, total.y + biases.y));
  }
}

}  // namespace

void project_directly(const Projection& p, const Routes& routes, const Context& context) {
  const bool is_dense = !routes.topk_ids.present, is_down = routes.routing_weights.present;
  const int64_t tiles = p.weights.count * kDirectPanelTiles,
                blocks = is_down ? tiles : p.routes * tiles;
  const DirectSplit split = direct_split(is_down ? p.routes : 1, p.slabs);
  const DirectLaunch call{split, Divisor(tiles), Divisor(split.parts),
                          int(ceil_div(p.slabs, split.parts))};
  const int shared_bytes =
      is_dense ? shared_bytes_to_spread(blocks, gpu_at(context.device.index)) : 0;
  with_half_type(p.dtype, [&](auto type) {
    using T = decltype(type);
    auto kernel = is_down ? multiply_directly<T, Role::down> : multiply_directly<T, Role::gate_up>;
    if (is_dense) kernel = multiply_directly<T, Role::dense>;
    launch(kernel, blocks, {split.warps() * kWarpSize, shared_bytes}, context, p, routes, call);
  });
}

}  // namespace opyard::nvidia
