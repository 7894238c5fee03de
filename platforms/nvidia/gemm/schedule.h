// Chooses how a projection runs. Plain C++, so that it is tested without a GPU.
//
// The thresholds and costs are tuned for an H100. Check a change to them with
// `opyard bench experts --device cuda`, and with `bench linear` and `bench off-grid` likewise.
#pragma once

#include <algorithm>
#include <limits>

#include "core/tensor.h"
#include "platforms/nvidia/gpu.h"

namespace opyard::nvidia {

constexpr int kSlab = 128;  // channels that the streamed and wgmma kernels take at a time

constexpr int kStreamedTile = 8;          // routes in a block
constexpr int kStreamedWarps = 8;         // at most, in a thread block
constexpr int kResidentWarps = 16;        // of the streamed kernel, on a multiprocessor
constexpr int kMostUnplannedRoutes = 32;  // with no plan, each lane of a warp looks at one route

constexpr int kWgmmaTile = 144;     // the most routes in a block
constexpr int kWgmmaTileStep = 48;  // the room in a block is a multiple of this
constexpr int kWgmmaGrain = 16;     // the routes that a block is given are a multiple of this
constexpr int kWgmmaPanels = 4;     // at most, in a task
constexpr int kFp8WgmmaTile = 128;  // the most routes in a block, if they are rounded to FP8

constexpr int kMostPanelTile = 64, kMostTaskPanels = 2, kMostPanelParts = 8;  // of the panel kernel

constexpr int kDirectSlabs = 4;       // the most that a warp of the direct kernel takes
constexpr int kDirectPanelTiles = 4;  // in a panel; each has a block of its own
constexpr int kMostDirectWarps = 16, kResidentDirectWarps = 24;

enum class Method { direct, streamed, panel_wgmma, wgmma, tiled };

struct Schedule {
  Method method;
  int tile;                        // room for routes in a block
  bool planned;                    // or else each block finds its own routes, which saves a launch
  int task_panels = kWgmmaPanels;  // the panel kernel and the FP8 wgmma kernel can take fewer
  int cluster_blocks = 1;          // of the panel kernel, which share out a task's slabs
};

// Whether a dense layer's kernel can add biases. Of the experts', only the streamed one can.
constexpr bool adds_biases(const Schedule& s) {
  return s.method != Method::wgmma && s.method != Method::tiled;
}

// The smallest of the tiled kernel's tiles that holds `routes`, or else its largest.
constexpr int tile_tokens(int64_t routes) {
  if (routes <= 8) return 8;
  if (routes <= 16) return 16;
  if (routes <= 32) return 32;
  return 64;
}

// The same for the wgmma kernel.
constexpr int wgmma_tile(int64_t routes) {
  return lesser(kWgmmaTile, ceil_div(routes, kWgmmaTileStep) * kWgmmaTileStep);
}

// Split-K for the tiled kernel: into how many equal parts to cut the groups, where too few tiles
// would leave the GPU idle.
constexpr int tiled_parts(int64_t tiles, int64_t groups, int64_t group_size, const Gpu& gpu) {
  constexpr int kLeastChannels = 512, kTilesPerMultiprocessor = 2;
  const int64_t room = kTilesPerMultiprocessor * gpu.multiprocessors / (tiles > 0 ? tiles : 1);
  for (int parts = lesser(room, groups * group_size / kLeastChannels); parts > 1; --parts) {
    if (groups % parts == 0) return parts;
  }
  return 1;
}

// Whether a row has a whole slab, and a slab is whole groups.
constexpr bool fits_slabs(int64_t channels, int64_t group_size) {
  return channels >= kSlab && kSlab % group_size == 0;
}

// A block should hold all the routes of most experts, since each further block reads the weights
// again. So it has room for more than the mean.
constexpr int64_t routes_to_hold(int64_t tokens, int64_t routes, int64_t experts) {
  constexpr int kMostAboveMean = 24;
  const int64_t mean = ceil_div(routes, experts > 0 ? experts : 1);
  return lesser(tokens, mean + lesser(mean, kMostAboveMean));
}

// For a layer of experts. `in_slabs` says that the rows are aligned and both projections fit slabs.
constexpr Schedule experts_schedule(int64_t tokens, int64_t routes, int64_t experts, bool in_slabs,
                                    const Gpu& gpu) {
  const int64_t tokens_per_expert = routes_to_hold(tokens, routes, experts);
  if (!in_slabs || !gpu.is_hopper) {
    return {Method::tiled, tile_tokens(tokens_per_expert), /*planned=*/true};
  }
  if (tokens_per_expert > kStreamedTile) {
    return {Method::wgmma, wgmma_tile(tokens_per_expert), /*planned=*/true};
  }
  // With no plan there is a block for every route, and most of those blocks should have work.
  const bool planned = routes > kMostUnplannedRoutes || routes > experts;
  return {Method::streamed, kStreamedTile, planned};
}

// How the warps of one of the direct kernel's blocks divide its work.
struct DirectSplit {
  int routes;  // that the block sums
  int parts;   // of each route's slabs

  OPYARD_HOST_DEVICE constexpr int warps() const { return routes * parts; }
};

constexpr DirectSplit direct_split(int routes, int64_t slabs) {
  return {routes, int(ceil_div(slabs, kDirectSlabs))};
}

// The direct kernel is for one token, and for matrices so small that all its blocks run at once.
// `panels` counts those of all the routes, unless a block sums the routes.
constexpr bool suits_direct_kernel(int64_t panels, const DirectSplit& split, const Gpu& gpu) {
  return split.warps() <= kMostDirectWarps &&
         ceil_div(panels * kDirectPanelTiles, gpu.multiprocessors) * split.warps() <=
             kResidentDirectWarps;
}

// With `batch_invariant`, the tiled kernel uses this one tile for every batch.
constexpr int kInvariantTiledTile = 32;

// A row has the same bits in the panel kernel as in the wgmma kernel, and in any tile of either.
constexpr Schedule invariant_experts_schedule(int64_t tokens, int64_t routes, int64_t experts,
                                              bool in_slabs, bool has_panel_kernel,
                                              const Gpu& gpu) {
  const Schedule usual = experts_schedule(tokens, routes, experts, in_slabs, gpu);
  if (usual.method == Method::tiled) return {Method::tiled, kInvariantTiledTile, /*planned=*/true};
  if (usual.method == Method::wgmma) return usual;
  if (!has_panel_kernel) return {Method::wgmma, kWgmmaTileStep, /*planned=*/true};
  // With no plan the routes are few. Larger tasks are then few enough to have a multiprocessor
  // each.
  const int task_panels = usual.planned ? 1 : kMostTaskPanels;
  return {Method::panel_wgmma, kStreamedTile, usual.planned, task_panels};
}

// The FP8 wgmma kernel's smallest tile that holds `routes`, or else its largest.
constexpr int fp8_tile(int64_t routes) {
  return lesser(kFp8WgmmaTile, ceil_div(greater(routes, 1), kWgmmaGrain) * kWgmmaGrain);
}

// The same with FP8 activations, on Hopper. The wgmma kernel reads a rounded copy of the rows, so
// it also serves those that are not aligned.
constexpr Schedule fp8_experts_schedule(int64_t tokens, int64_t routes, int64_t experts,
                                        bool may_stream, const Gpu& gpu) {
  const Schedule unrounded = experts_schedule(tokens, routes, experts, may_stream, gpu);
  if (unrounded.method == Method::streamed) return unrounded;
  return {Method::wgmma, fp8_tile(routes_to_hold(tokens, routes, experts)), /*planned=*/true};
}

// A dense layer may have too few panels to fill the GPU. It then uses split-K: its channels are cut
// into parts, and each part runs as an expert that every row is routed to.
struct DenseSchedule : Schedule {
  int block_rows, parts;
  double cost = 0;  // only of those that dense_schedule chooses

  constexpr int64_t blocks(int64_t rows) const { return ceil_div(rows, block_rows) * parts; }
};

constexpr DenseSchedule tiled_dense_schedule(int64_t rows) {
  return {{Method::tiled, tile_tokens(rows), /*planned=*/false}, tile_tokens(rows), /*parts=*/1};
}

// Costs are nanoseconds on an H100, less what every method pays.
constexpr double kNever = std::numeric_limits<double>::infinity();

constexpr double streamed_cost(int64_t rows, int64_t panels, int64_t slabs, const Gpu& gpu) {
  constexpr double kPerSlab = 200;
  return kPerSlab * slabs * ceil_div(ceil_div(rows, kStreamedTile) * panels, gpu.multiprocessors);
}

constexpr double wgmma_cost(int64_t rows, int64_t panels, int64_t slabs, const DenseSchedule& s,
                            const Gpu& gpu) {
  constexpr double kToStart = 2000;                             // filling the ring
  constexpr double kPerSlab = 700, kPerSlabAndRow = 7.2;        // of a task
  constexpr double kToSumParts = 2000, kPerPanelSummed = 0.15;  // for each row and part
  const int64_t waves =
      ceil_div(s.blocks(rows) * ceil_div(panels, kWgmmaPanels), gpu.multiprocessors);
  const int64_t task_slabs = slabs / s.parts + 1;  // writing the results costs about one slab
  const double to_sum = s.parts > 1 ? kToSumParts + kPerPanelSummed * rows * panels * s.parts : 0;
  return kToStart + to_sum + waves * task_slabs * (kPerSlab + kPerSlabAndRow * s.block_rows);
}

constexpr double panel_cost(int64_t rows, int64_t panels, int64_t slabs, const DenseSchedule& s,
                            const Gpu& gpu) {
  constexpr double kToStart = 1000, kPerPart = 53, kToJoin = 220, kPerRowJoined = 7;
  constexpr double kPerSlab = 106, kPerRow = 1.2, kPerPanel = 114, kPerPanelAndRow = 2.1,
                   kPerRowCopied = 0.7;
  // A cluster's blocks must be near each other, so larger ones leave some multiprocessors out. That
  // matters little to a short job, whose time is mostly latency.
  constexpr int kShortJobSlabs = 4, kUsablePercent = 85;
  const bool crowds = s.cluster_blocks > 2 && slabs > kShortJobSlabs * s.cluster_blocks;
  const int64_t usable = crowds ? gpu.multiprocessors * kUsablePercent / 100 : gpu.multiprocessors;
  const int64_t blocks = s.blocks(rows) * ceil_div(panels, s.task_panels) * s.cluster_blocks;
  const int64_t load = ceil_div(blocks, greater(usable, 1));  // of the busiest multiprocessor
  // The clusters must all run at once, even beside the blocks of the kernels before and after.
  if (s.cluster_blocks == 2 && load > 2) return kNever;
  if (s.cluster_blocks > 2 && 2 * blocks > 3 * gpu.multiprocessors) return kNever;
  const double per_block =
      s.task_panels * (kPerPanel + kPerPanelAndRow * s.tile) + kPerRowCopied * s.tile;
  const double to_join =
      s.cluster_blocks > 1 ? kToJoin + kPerRowJoined * load * s.task_panels * s.tile : 0;
  return kToStart + kPerPart * s.cluster_blocks + to_join +
         ceil_div(slabs, s.cluster_blocks) * (kPerSlab + kPerRow * s.tile + load * per_block);
}

struct DenseShape {
  int64_t panels, channels, group_size;
  bool has_direct_kernel, has_panel_kernel;

  constexpr int64_t slabs() const { return ceil_div(channels, kSlab); }
  // The wgmma kernel's parts are equal, and whole slabs.
  constexpr bool splits_into(int parts) const {
    return parts == 1 || (channels % kSlab == 0 && slabs() % parts == 0);
  }
};

// With `batch_invariant` the parts depend on the shape alone. They are enough to keep one row's
// chain of slabs short, and no more, since many rows pay for them.
constexpr int invariant_parts(const DenseShape& shape, const Gpu& gpu) {
  constexpr int kMostParts = 4;
  int parts = 1;
  while (parts < kMostParts && 2 * parts * shape.panels <= gpu.multiprocessors &&
         shape.splits_into(2 * parts)) {
    parts *= 2;
  }
  return parts;
}

// The candidate with the least cost.
constexpr DenseSchedule dense_schedule(int64_t rows, const DenseShape& shape, bool batch_invariant,
                                       const Gpu& gpu) {
  if (!fits_slabs(shape.channels, shape.group_size) || !gpu.is_hopper) {
    return tiled_dense_schedule(batch_invariant ? kInvariantTiledTile : rows);
  }
  const int64_t panels = shape.panels, slabs = shape.slabs();
  DenseSchedule best{{Method::streamed, kStreamedTile, /*planned=*/false}, kStreamedTile, 1};
  if (rows == 1 && shape.has_direct_kernel &&
      suits_direct_kernel(panels, direct_split(1, slabs), gpu))
    best.method = Method::direct;
  best.cost = streamed_cost(rows, panels, slabs, gpu);
  if (rows <= kStreamedTile && !batch_invariant) return best;

  if (batch_invariant || shape.has_panel_kernel) best.cost = kNever;
  const auto consider = [&](DenseSchedule candidate, auto cost_of) {
    candidate.cost = cost_of(rows, panels, slabs, candidate, gpu);
    if (candidate.cost < best.cost) best = candidate;
  };
  const int most_rows = lesser(kWgmmaTile, ceil_div(greater(rows, 1), kWgmmaGrain) * kWgmmaGrain);
  for (int parts = 1; parts <= lesser(kMostPanelParts, slabs); ++parts) {
    // An odd number of unequal parts runs slower than its cost predicts.
    if (parts % 2 != 0 && slabs % parts != 0) continue;
    if (batch_invariant && parts != invariant_parts(shape, gpu)) continue;
    for (int block_rows = kWgmmaGrain; block_rows <= most_rows && shape.splits_into(parts);
         block_rows += kWgmmaGrain) {
      consider({{Method::wgmma, wgmma_tile(block_rows), /*planned=*/false}, block_rows, parts},
               wgmma_cost);
    }
    for (int tile = kStreamedTile; tile <= kMostPanelTile && shape.has_panel_kernel; tile *= 2) {
      for (int task_panels = 1; task_panels <= kMostTaskPanels; ++task_panels) {
        consider({{Method::panel_wgmma, tile, /*planned=*/false, task_panels, parts}, tile, 1},
                 panel_cost);
      }
      if (tile >= rows) break;
    }
  }
  return best;
}

// A few last rows may cost the wgmma kernel a whole further wave. They then get a call of their
// own. This gives the rows before them, or else all the rows.
constexpr int64_t rows_of_first_call(int64_t rows, const DenseShape& shape, const Gpu& gpu) {
  const int64_t last = rows % kWgmmaTile, first = rows - last;
  if (first == 0 || last == 0 || last > kMostPanelTile) return rows;
  const auto cost_of = [&](int64_t some) {
    return dense_schedule(some, shape, /*batch_invariant=*/false, gpu).cost;
  };
  constexpr double kPerCall = 2000;
  return cost_of(first) + kPerCall + cost_of(last) < cost_of(rows) ? first : rows;
}

// With FP8 activations, a dense layer fills the GPU with smaller tasks, and not by split-K.
constexpr DenseSchedule fp8_wgmma_schedule(int tile, int task_panels) {
  return {{Method::wgmma, tile, /*planned=*/false, task_panels}, tile, /*parts=*/1};
}

constexpr double fp8_wgmma_cost(int64_t rows, int64_t panels, int64_t slabs, const DenseSchedule& s,
                                const Gpu& gpu) {
  constexpr double kToStart = 2500;
  // A slab of a task takes the longer of two times: to multiply it, and to fetch it from L2.
  constexpr double kLeastPerSlab = 260, kPerSlab = 130, kPerRow = 1, kPerRowAndPanel = 1.67;
  constexpr double kBytesPerNanosecond = 8300, kPanelBytes = 8448;
  const int64_t tasks = s.blocks(rows) * ceil_div(panels, s.task_panels);
  const double multiplying = kPerSlab + (kPerRow + kPerRowAndPanel * s.task_panels) * s.tile;
  const double fetching = (kPanelBytes * s.task_panels + kSlab * s.tile) *
                          lesser(tasks, gpu.multiprocessors) / kBytesPerNanosecond;
  const int64_t task_slabs = slabs + 2;  // writing the results costs about two slabs
  return kToStart + ceil_div(tasks, gpu.multiprocessors) * task_slabs *
                        std::max({kLeastPerSlab, multiplying, fetching});
}

// Results that are not aligned need the wgmma kernel, with tasks of one or two panels.
constexpr DenseSchedule fp8_dense_schedule(int64_t rows, int64_t panels, int64_t slabs,
                                           bool aligned_results, bool batch_invariant,
                                           const Gpu& gpu) {
  const DenseSchedule streamed{
      {Method::streamed, kStreamedTile, /*planned=*/false}, kStreamedTile, 1};
  const bool may_stream = aligned_results && !batch_invariant;
  if (may_stream && rows <= kStreamedTile) return streamed;
  const int most_panels = aligned_results ? kWgmmaPanels : 2;
  // A tie goes to fewer panels, since more multiprocessors then share the fetching.
  DenseSchedule best = fp8_wgmma_schedule(kWgmmaGrain, /*task_panels=*/1);
  double least = fp8_wgmma_cost(rows, panels, slabs, best, gpu);
  for (int task_panels = 1; task_panels <= most_panels; task_panels *= 2) {
    for (int tile = kWgmmaGrain; tile <= fp8_tile(rows); tile += kWgmmaGrain) {
      const DenseSchedule candidate = fp8_wgmma_schedule(tile, task_panels);
      const double cost = fp8_wgmma_cost(rows, panels, slabs, candidate, gpu);
      if (cost < least) {
        least = cost;
        best = candidate;
      }
    }
  }
  constexpr double kForEightBits = 1.5;  // streamed_cost is for 4
  const bool streams = kForEightBits * streamed_cost(rows, panels, slabs, gpu) < least;
  return may_stream && streams ? streamed : best;
}

// How the streamed kernel's warps divide the panels. Either several warps split one panel's slabs,
// or one warp takes several panels.
struct WarpSplit {
  int warps_per_panel, panels_per_warp;
  int cluster_blocks;  // the thread blocks that hold one panel's warps
  int parts;           // of a panel's slabs: one for each of its warps, except for a lone token
};

// A warp has a fixed cost, which a job of this many slabs is worth. Longer jobs finish late.
constexpr int kWorthwhileSlabs = 4;

// The fewest slabs that a warp should be given.
constexpr int64_t least_slabs_per_warp(int64_t panels, int64_t slabs, const Gpu& gpu) {
  const int64_t if_spread_evenly = panels * slabs / (kResidentWarps * gpu.multiprocessors);
  // The work cannot fill the GPU, so only its latency counts.
  if (if_spread_evenly == 0 || 2 * panels <= gpu.multiprocessors) return 1;
  if (slabs > 2 * kWorthwhileSlabs) return kWorthwhileSlabs;
  // A short panel is split only as far as it takes to fill the GPU.
  return if_spread_evenly;
}

// A cluster is worth its cost if multiprocessors would be idle, or the warps' jobs would be long.
constexpr int most_cluster_blocks(int64_t panels, int64_t slabs, const Gpu& gpu) {
  constexpr int kLongJob = 2 * kWorthwhileSlabs;
  if (4 * panels <= gpu.multiprocessors) return 4;
  if (2 * panels <= gpu.multiprocessors || slabs > kLongJob * kStreamedWarps) return 2;
  return 1;
}

// `panels` counts those of all the blocks that have routes, and `slabs` those of one panel.
constexpr WarpSplit warp_split(int64_t panels, int64_t slabs, const Gpu& gpu) {
  const int64_t least_slabs = least_slabs_per_warp(panels, slabs, gpu);
  const int most_warps = kStreamedWarps * most_cluster_blocks(panels, slabs, gpu);
  int warps = 1, panels_per_warp = 1;
  while (warps < most_warps && slabs >= 2 * warps * least_slabs) warps *= 2;
  // Half a thread block grows to a whole one if its jobs are long, and the GPU has room.
  const bool has_idle_warps = 2 * warps * panels <= kResidentWarps * gpu.multiprocessors;
  if (has_idle_warps && warps == kStreamedWarps / 2 && slabs > kWorthwhileSlabs * warps) warps *= 2;
  while (panels_per_warp * slabs < lesser(least_slabs, kWorthwhileSlabs)) panels_per_warp *= 2;
  return {warps, panels_per_warp, int(ceil_div(warps, kStreamedWarps)), /*parts=*/warps};
}

// For a lone token, the down projection can also sum the routes, which saves a launch. A panel then
// has one warp for each route, and that warp must take a whole row.
constexpr bool sums_routes(int64_t tokens, int64_t routes, int64_t channels, const Schedule& s) {
  return tokens == 1 && s.method == Method::streamed && !s.planned && routes <= kStreamedWarps &&
         channels <= kWorthwhileSlabs * kSlab;
}

constexpr WarpSplit lone_token_split(int routes) {
  return {/*warps_per_panel=*/routes, /*panels_per_warp=*/1, /*cluster_blocks=*/1, /*parts=*/1};
}

}  // namespace opyard::nvidia
