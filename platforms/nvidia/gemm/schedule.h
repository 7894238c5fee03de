// Chooses how a projection runs. Plain C++, so that it is tested without a GPU.
#pragma once

#include "core/tensor.h"
#include "platforms/nvidia/gpu.h"

namespace opyard::nvidia {

constexpr int kSlab = 128;  // channels that the streamed and wgmma kernels take at a time
constexpr int kStreamedTile = 8, kStreamedWarps = 8;  // routes, and the most warps in a block
constexpr int kResidentWarps = 16;                    // of the streamed kernel, on a multiprocessor
// wgmma's tile is a multiple of the step, and a task has at most this many routes and panels.
constexpr int kWgmmaTileStep = 48, kWgmmaTile = 144, kWgmmaPanels = 4;

enum class Method { streamed, wgmma, tiled };

struct Schedule {
  Method method;
  int tile;      // room for routes in a block
  bool planned;  // or else each block finds its own routes, which saves a launch
};

// The fewest tokens that the tiled kernel offers and that hold `routes`, up to a limit.
constexpr int tile_tokens(int64_t routes) {
  return routes <= 8 ? 8 : routes <= 16 ? 16 : routes <= 32 ? 32 : 64;
}

// Into how many equal runs of groups to cut the channels, where too few tiles would leave the GPU
// idle.
constexpr int tiled_parts(int64_t tiles, int64_t groups, int64_t group_size, const Gpu& gpu) {
  int parts = lesser(groups * group_size / 512, 2 * gpu.multiprocessors / (tiles ? tiles : 1));
  while (parts > 1 && groups % parts) --parts;
  return parts ? parts : 1;
}

constexpr int wgmma_tile(int64_t routes) {
  return lesser(kWgmmaTile, ceil_div(routes, kWgmmaTileStep) * kWgmmaTileStep);
}

constexpr bool fits_slabs(int64_t channels, int64_t group_size) {
  return channels % kSlab == 0 && kSlab % group_size == 0;
}

// For a layer of experts. `slabs` says that the rows are aligned, and both projections fit slabs.
constexpr Schedule experts_schedule(int64_t tokens, int64_t routes, int64_t experts, bool slabs,
                                    const Gpu& gpu) {
  const int64_t mean = ceil_div(routes, experts ? experts : 1);
  // Room for most experts' share of the routes, since each further block reads the weights again.
  const int64_t share = lesser(tokens, mean + lesser(mean, 24));
  if (!slabs || !gpu.is_hopper) return {Method::tiled, tile_tokens(share), true};
  if (share > kStreamedTile) return {Method::wgmma, wgmma_tile(share), true};
  // Unplanned, there is a block for every route, and most of them should have work.
  return {Method::streamed, kStreamedTile, routes > lesser(32, experts)};
}

// A dense layer may have too few panels to fill the GPU. Its channels are then cut into parts,
// which run as experts that every row is routed to.
struct DenseSchedule : Schedule {
  int rows, parts;  // rows: in a block
};

constexpr DenseSchedule dense_schedule(int64_t rows, int64_t panels, int64_t channels,
                                       int64_t group_size, const Gpu& gpu) {
  if (!fits_slabs(channels, group_size) || !gpu.is_hopper) {
    return {{Method::tiled, tile_tokens(rows), true}, tile_tokens(rows), 1};
  }
  // Costs are nanoseconds on an H100, less what every method pays.
  const int64_t slabs = channels / kSlab, processors = gpu.multiprocessors;
  const int64_t streams = ceil_div(rows, kStreamedTile) * panels;
  DenseSchedule best{{Method::streamed, kStreamedTile, false}, kStreamedTile, 1};
  double least = 200.0 * slabs * ceil_div(streams, processors);
  for (int parts = 1; parts <= 8 && slabs % parts == 0 && rows > kStreamedTile; parts *= 2) {
    const double joining = parts > 1 ? 2000 + 0.15 * rows * panels * parts : 0;
    for (int size = 16; size <= kWgmmaTile && size < rows + 16; size += 16) {
      const int64_t tasks = ceil_div(rows, size) * ceil_div(panels, kWgmmaPanels) * parts;
      const double cost =
          3000 + joining + ceil_div(tasks, processors) * (slabs / parts + 1) * (700 + 7.2 * size);
      if (cost < least) least = cost, best = {{Method::wgmma, wgmma_tile(size), true}, size, parts};
    }
  }
  return best;
}

// What a warp of the streamed kernel takes: a part of one panel's slabs, or several panels.
struct Share {
  int splits, panels;
  int blocks;      // in the cluster that holds a panel's warps
  int routes = 1;  // of a lone token, which the splits share out as well
  int parts = splits / routes;
};

// A warp has a fixed cost, but long jobs straggle and too few leave the GPU idle.
constexpr Share share_for(int64_t panels, int64_t slabs, const Gpu& gpu) {
  const int64_t fair = panels * slabs / (kResidentWarps * gpu.multiprocessors);
  const int64_t spare = gpu.multiprocessors / panels;
  const int64_t wanted = fair < 1 || spare >= 2 ? 1 : slabs > 8 ? 4 : lesser(fair, 7);
  // A cluster is worth its cost if multiprocessors would be idle, or the warps' jobs long.
  const int most = kStreamedWarps * (spare >= 4 ? 4 : spare >= 2 || slabs > 64 ? 2 : 1);
  int splits = 1, taken = 1;
  while (splits < most && slabs >= 2 * splits * wanted) splits *= 2;
  while (taken * slabs < lesser(wanted, 4)) taken *= 2;
  return {splits, taken, int(ceil_div(splits, kStreamedWarps))};
}

// A lone token's routes are summed by the warps that split a panel. That saves a launch, but each
// warp must take a whole row.
constexpr bool sums_routes(int64_t tokens, int64_t routes, int64_t channels, const Schedule& s) {
  return tokens == 1 && !s.planned && routes <= kStreamedWarps && channels <= 4 * kSlab;
}

}  // namespace opyard::nvidia
