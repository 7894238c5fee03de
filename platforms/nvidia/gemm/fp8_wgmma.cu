// The projection of many routes an expert on Hopper's FP8 tensor cores.
//
// A first kernel rounds the rows. The second is arranged as wgmma.cu is, but has nothing to decode.
// It sums each slab apart, and adds that to float32 sums under the scales of the tokens and of the
// weights. The two consumer warpgroups take turns: one multiplies while the other adds.

#include "platforms/nvidia/gemm/fp8_operands.h"
#include "platforms/nvidia/gemm/wgmma_ring.h"
#include "platforms/simt/chunk.h"

namespace opyard::nvidia {
namespace {

constexpr int kPiece = 16, kSlabPieces = kSlab / kPiece;  // a piece's channels are its bytes

// A thread rounds one piece of a row.
template <class T>
__global__ void round_rows(const Rows from, uint32_t rows, uint32_t slabs, const Fp8Rows to) {
  const int64_t number = first_thread() / kSlabPieces;
  // Threads past the end do the last slab again, so that every lane takes part in the shuffles.
  const uint64_t kept = lesser(number, int64_t{rows} * slabs - 1);
  const uint32_t row = kept / slabs, slab = kept % slabs, piece = threadIdx.x % kSlabPieces;
  const T* channels =
      reinterpret_cast<const T*>(from.data) + row * from.stride + slab * kSlab + piece * kPiece;
  begin_kernel();
  const Loading<T> first = start_load(channels, kChunk);
  const Loading<T> second = start_load(channels + kChunk, kChunk);
  uint32_t pairs[8];
  for (int i = 0; i < 4; ++i) pairs[i] = first.words[i], pairs[4 + i] = second.words[i];
  const Fp8Rounding<T, kSlabPieces> rounding(pairs);
  if (number != kept) return;
  uint4 codes;
  for (int i = 0; i < 4; ++i) (&codes.x)[i] = rounding.codes(pairs[i], pairs[4 + i]);
  reinterpret_cast<uint4*>(to.codes)[first_thread()] = codes;
  if (piece == 0) to.scales[uint64_t{slab} * rows + row] = rounding.scale();
}

// With no plan, the layer is dense and the routes are in order.
__device__ int32_t route_at(const Projection& p, int block, int place) {
  const int32_t number = block * p.schedule.tile + place;
  if (place >= p.schedule.tile) return p.routes;
  return p.schedule.planned ? p.plan.sorted[number] : number;
}

// Of every 16 tokens, lane t of a quad has the sums of 2t, 2t + 1, 2t + 8 and 2t + 9. Their scales
// lie together in a stage, so that one load gets them.
__device__ int scale_place(int token) {
  return token / 16 * 16 + token % 8 / 2 * 4 + token % 16 / 8 * 2 + token % 2;
}

// Each warp copies one panel's slab. Eight threads copy a token's, so the warpgroup takes 16 rows
// at a turn. Each thread also copies one token's scale.
__device__ void produce_stages(const Projection& p, const WgmmaRing& ring, uint32_t row_count,
                               WgmmaRing::Barriers& barriers) {
  constexpr int kTurnRows = kProducerThreads / kSlabPieces, kTurns = kFp8WgmmaTile / kTurnRows;
  const int piece = threadIdx.x % kSlabPieces, first_row = threadIdx.x / kSlabPieces;
  const int warp = producer_warp();
  const int swizzled_place = first_row * WgmmaRing::kRowBytes + (piece ^ (first_row % 8)) * kPiece;
  // The eight threads of a turn's row look up one turn each, and share what they find.
  const int my_token = piece * kTurnRows + first_row;
  static_assert(kTurns == kSlabPieces);

  // A task's part of the plan is loaded one task ahead, to hide its latency.
  WgmmaTasks tasks(p, p.schedule.task_panels);
  WgmmaTask task;
  int32_t expert, route;
  const auto look_ahead = [&] {
    task = tasks.next();
    if (task.block < 0) return;
    expert = p.schedule.planned ? p.plan.block_experts[task.block] : 0;
    route = route_at(p, task.block, my_token);
  };
  const auto weights_of_task = [&] {
    return p.weights.address(expert, lesser(task.first_panel + warp, p.weights.count - 1));
  };
  const bool has_panel = warp < p.schedule.task_panels;

  look_ahead();
  if (task.block >= 0 && has_panel && elect_one()) {
    prefetch_to_l2(weights_of_task(), min(p.slabs, ring.stages) * ring.panel_bytes);
  }
  p.wait_for_rows();
  WgmmaRing::Cursor at;
  while (task.block >= 0) {
    const int32_t my_row = route < p.routes ? int32_t(p.rows.number_of(route)) : -1;
    int32_t rows[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      rows[turn] = __shfl_sync(~0u, my_row, turn, kSlabPieces);
    }
    const int block = task.block;
    const uint8_t* weights = weights_of_task();
    const uint8_t* codes = p.fp8_rows.codes + piece * kPiece;
    const float* scale = p.fp8_rows.scales + my_row;
    look_ahead();

    for (int left = p.slabs; left--; at.advance(ring)) {
      char* stage = swizzle_aligned_shared() + at.stage * ring.stage_bytes;
      Barrier& full = barriers.full[at.stage];
      barriers.empty[at.stage].wait(at.parity ^ 1);
      if (has_panel && elect_one()) {
        const bool has_routes = warp == 0 && p.schedule.planned;
        const uint32_t route_bytes = has_routes ? p.schedule.tile * sizeof(int32_t) : 0;
        full.arrive_and_expect(ring.panel_bytes + route_bytes);
        // With a small tile, most experts have one block.
        full.copy_bulk(stage + ring.panel_at(warp), weights, ring.panel_bytes,
                       /*read_once=*/p.schedule.planned && p.schedule.tile < kFp8WgmmaTile);
        if (has_routes) {
          full.copy_bulk(stage + ring.routes_at, p.plan.sorted + block * p.schedule.tile,
                         route_bytes);
        }
      }
      // Rows without a route keep what they held: no token's sums depend on another.
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        uint32_t row = rows[turn];
        pin(row);  // or the compiler keeps every address, and runs out of registers
        copy_async_if(rows[turn] >= 0,
                      stage + swizzled_place + turn * kTurnRows * WgmmaRing::kRowBytes,
                      codes + uint64_t{row} * uint32_t(p.slabs * kSlab));
      }
      if (my_row >= 0) {
        copy_async<sizeof(float)>(stage + ring.scales_at + scale_place(my_token) * sizeof(float),
                                  scale);
      }
      full.arrive_after_copies();
      weights += ring.panel_bytes;
      codes += kSlab;
      scale += row_count;
    }
  }
  wait_for_copies<0>();
}

// With two tiles a warp has a strip, as in slab.h. With one, each warpgroup has a panel of its own,
// and a warp has eight neighbouring columns of each half.
template <class T, int kTiles>
class Consumer {
 public:
  static constexpr int kPanelWarps = 4 / kTiles;

  __device__ Consumer(const Projection& p, const WgmmaRing& ring, WgmmaRing::Barriers& barriers)
      : p_(p), ring_(ring), barriers_(barriers) {}

  __device__ __forceinline__ void run() {
    if (warpgroup() == 1) pass_turn();
    WgmmaTasks tasks(p_, p_.schedule.task_panels);
    for (WgmmaTask task = tasks.next(); task.block >= 0; task = tasks.next()) {
      barriers_.full[at_.stage].wait(at_.parity);
      // Each lane looks at every eighth route, which counts them to within 8.
      const int place = 8 * lane();
      const bool has_route = place < p_.schedule.tile && two_routes(task, place).x < p_.routes;
      work<kWgmmaGrain>(task, 8 * __popc(__ballot_sync(~0u, has_route)));
    }
  }

 private:
  using Sums = float[kTiles][kFp8WgmmaTile / 2];

  __device__ static int panel() { return consumer_warp() / kPanelWarps; }  // of the task's

  __device__ static int column(int tile, int quad, int half) {
    const int warp = consumer_warp() % kPanelWarps;
    if (kTiles == 2) return strip_column(warp, quad, 2 * tile + half);
    return half * kGateWidth + 8 * warp + quad;
  }

  // Left to themselves, both warpgroups may multiply at once, and then both add.
  __device__ static int warpgroup() { return consumer_warp() / 4; }
  __device__ bool takes_turns() const { return kTiles == 2 || p_.schedule.task_panels == 2; }
  __device__ void wait_for_turn() const {
    if (takes_turns()) wait_at_named_barrier<kConsumerWarps * kWarpSize>(1 + warpgroup());
  }
  __device__ void pass_turn() const {
    if (takes_turns()) arrive_at_named_barrier<kConsumerWarps * kWarpSize>(2 - warpgroup());
  }

  __device__ char* stage() const {
    return swizzle_aligned_shared() + at_.stage * ring_.stage_bytes;
  }

  __device__ int2 two_routes(const WgmmaTask& task, int place) const {
    const int32_t number = task.block * p_.schedule.tile + place;
    if (!p_.schedule.planned) return {number, number + 1};
    return *reinterpret_cast<const int2*>(stage() + ring_.routes_at + place * sizeof(int32_t));
  }

  __device__ __forceinline__ Fp8Tile<Fp8> read(int tile) const {
    return {stage() + ring_.panel_at(panel()),
            [&](int quad, int half) { return column(tile, quad, half); }};
  }

  template <int kN>
  __device__ __forceinline__ void add_slab(Sums& sums, float (&partial)[kMaxWgmmaN / 2]) {
    // If there are registers for them, the tokens' scales are loaded once, and under the wgmma.
    constexpr bool kKeepsScales = kTiles * kN <= 192;
    const auto* listed = reinterpret_cast<const float4*>(stage() + ring_.scales_at) + lane() % 4;
    float4 token_scales[kN / 16];
    const auto load_scales = [&] {
#pragma unroll
      for (int i = 0; i < kN / 16; ++i) token_scales[i] = listed[4 * i];
    };

    const uint64_t tokens = swizzled_rows(stage());
    Fp8Tile<Fp8> weights = read(0);
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < kN / 2; ++i) pin(partial[i]);
      wait_for_turn();
      wgmma_begin();
      wgmma_e4m3<kN, /*kAdds=*/false>(partial, weights.operands[0], tokens);
#pragma unroll
      for (int step = 1; step < kFp8Steps; ++step) {
        wgmma_e4m3<kN, /*kAdds=*/true>(partial, weights.operands[step], tokens + 2 * step);
      }
      wgmma_commit();
      pass_turn();
      if (kKeepsScales && tile == 0) load_scales();
      wgmma_wait<0>();
#pragma unroll
      for (int i = 0; i < kN / 2; ++i) pin(partial[i]);

      if (!kKeepsScales) load_scales();
      const float scales[] = {weights.scales[0], weights.scales[1]};
      if (tile + 1 < kTiles) weights = read(tile + 1);
#pragma unroll
      for (int i = 0; i < kN / 2; ++i) {
        const float token_scale = (&token_scales[i / 8].x)[i / 4 % 2 * 2 + i % 2];
        sums[tile][i] += partial[i] * token_scale * scales[i / 2 % 2];
      }
    }
  }

  // Runs a task with the smallest N, from kN up, that holds its rows.
  template <int kN>
  __device__ __forceinline__ void work(const WgmmaTask& task, int rows) {
    if constexpr (kN < kFp8WgmmaTile) {
      if (rows > kN) return work<kN + kWgmmaGrain>(task, rows);
    }
    Sums sums = {};
    float partial[kMaxWgmmaN / 2] = {};
#pragma unroll 1
    for (int left = p_.slabs;;) {
      add_slab<kN>(sums, partial);
      if (--left == 0) break;
      barriers_.empty[at_.stage].arrive();
      at_.advance(ring_);
      barriers_.full[at_.stage].wait(at_.parity);
    }

    // Of every eight routes, lane t of a quad has the sums of routes 2t and 2t + 1.
    int2 routes[kN / 8];
#pragma unroll
    for (int i = 0; i < kN / 8; ++i) routes[i] = two_routes(task, 8 * i + lane() % 4 * 2);
    barriers_.empty[at_.stage].arrive_after_loads();
    at_.advance(ring_);
    write_results<kN>(task.first_panel + panel(), routes, sums);
  }

  template <int kN>
  __device__ __forceinline__ void write_results(int panel, const int2 (&routes)[kN / 8],
                                                const Sums& sums) const {
    if (panel >= p_.weights.count) return;
    const auto write_all = [&](auto write) {
#pragma unroll
      for (int i = 0; i < kN / 4; ++i) {
        const int at = i / 2 * 4 + i % 2;
        float2 columns[kTiles];
        for (int tile = 0; tile < kTiles; ++tile)
          columns[tile] = {sums[tile][at], sums[tile][at + 2]};
        write(i % 2 == 0 ? routes[i / 2].x : routes[i / 2].y, columns);
      }
    };
    const int quad = lane() / 4;
    if constexpr (kTiles == 2) {
      const int first = first_column(consumer_warp() % kPanelWarps, quad);
      p_.with_writer<T, 2>(panel, first, swaps(quad), write_all);
    } else if (p_.out.is_aligned()) {
      p_.with_writer<T, 1>(panel, column(0, quad, 0), /*swapped=*/false, write_all);
    } else {
      write_all([&](int32_t route, const float2(&columns)[1]) {
        if (route >= p_.routes) return;
        p_.out.write_unaligned<T>(route, panel * kGateWidth + column(0, quad, 0), columns[0]);
      });
    }
  }

  const Projection& p_;
  const WgmmaRing& ring_;
  WgmmaRing::Barriers& barriers_;
  WgmmaRing::Cursor at_;
};

template <class Consumer>
__global__ __launch_bounds__(kWgmmaThreads,
                             1) void multiply_tasks(const __grid_constant__ Projection p,
                                                    const __grid_constant__ WgmmaRing ring,
                                                    uint32_t rows) {
  __shared__ WgmmaRing::Barriers barriers;
  const int busy_warps = p.schedule.task_panels * Consumer::kPanelWarps;
  barriers.init(p.schedule.task_panels, busy_warps);
  if (threadIdx.x < kProducerThreads) {
    release_registers<kProducerRegisters>();
    produce_stages(p, ring, rows, barriers);
  } else {
    claim_registers<kConsumerRegisters>();
    p.wait_for_rows();
    if (consumer_warp() < busy_warps) Consumer(p, ring, barriers).run();
  }
}

}  // namespace

void project_fp8_wgmma(const Projection& projection, const Context& context) {
  Projection p = projection;
  p.starts_early = true;  // behind round_rows
  const uint32_t rows = p.routes / p.rows.routes_per_row;
  const int64_t pieces = int64_t{rows} * p.slabs * kSlabPieces;
  const int64_t most_tasks = p.plan.blocks * ceil_div(p.weights.count, p.schedule.task_panels);
  const int64_t blocks = lesser(most_tasks, gpu_at(context.device.index).multiprocessors);
  with_half_type(p.dtype, [&](auto type) {
    using T = decltype(type);
    launch(round_rows<T>, ceil_div(pieces, kThreads), kThreads, context, p.rows, rows,
           uint32_t(p.slabs), p.fp8_rows);
    const auto kernel = p.schedule.task_panels == kWgmmaPanels ? multiply_tasks<Consumer<T, 2>>
                                                               : multiply_tasks<Consumer<T, 1>>;
    launch(kernel, blocks, {kWgmmaThreads, kWgmmaSharedBytes}, context, p, WgmmaRing(p), rows);
  });
}

}  // namespace opyard::nvidia
