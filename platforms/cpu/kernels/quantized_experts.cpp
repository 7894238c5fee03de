#include "generated/ops/quantized_experts.h"

#include "platforms/cpu/activations.h"
#include "platforms/cpu/gemm/projection.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/schedule.h"
#include "platforms/cpu/sorted_routes.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const QuantizedExperts& op;
  Workspace& workspace;
  bool rounds = op.activations == QuantizedExperts::Activations::int8;
  // Without an order, each panel's activations are rounded as they are made, and never stored.
  bool rounds_by_panel = rounds && !op.down_order.present;
  int64_t down_panels = ceil_div(op.H, kPanelWidth);

  int32_t* starts = workspace.take<int32_t>(op.E);
  int32_t* ends = workspace.take<int32_t>(op.E);
  int32_t* sorted = workspace.take<int32_t>(op.routes);
  float* routing_weights = workspace.take<float>(op.routes);
  RouteBlock* blocks = workspace.take<RouteBlock>(max_route_blocks(op.E, op.routes, kMaxRows));
  // A row for each token, or for each sorted route if the experts have orders of their own.
  uint8_t* prepared_input =
      workspace.take<uint8_t>((op.gate_up_order.present ? op.routes : op.M) *
                              prepared_row_bytes(op.H, op.gate_up_order, rounds));
  // These two have a row for each sorted route.
  uint16_t* gated = workspace.take<uint16_t>(rounds_by_panel ? 0 : op.routes * op.I);
  uint8_t* prepared_gated =
      workspace.take<uint8_t>(op.routes * prepared_row_bytes(op.I, op.down_order, rounds));
  // The down projection's results, as [panel][sorted route] and as [panel][token].
  Sums* kept = workspace.take<Sums>(down_panels * lesser(op.routes, cpu_schedule::kMostKeptRoutes));
  Sums* totals = workspace.take<Sums>(down_panels * op.M);
};

// A route is known here by `at`, its place in the sorted list.
template <class T>
class Layer {
 public:
  Layer(const QuantizedExperts& op, const Scratch& scratch, const Context& context)
      : op_(op),
        scratch_(scratch),
        context_(context),
        threads_(threads_for(context, op.H * op.I)),
        gate_up_(op.gate_up, op.gate_up_layout, op.gate_up_order, scratch.rounds, op.input.dtype),
        down_(op.down, op.down_layout, op.down_order, scratch.rounds, op.input.dtype) {}

  void run() {
    plan();
    prepare_input();
    const int64_t panels = op_.gate_up_panels;
    parallel_for(threads_, blocks_ * panels, [&](int64_t task) {
      project_gate_up(scratch_.blocks[task / panels], task % panels);
    });
    if (down_.row_bytes() > 0 && !scratch_.rounds_by_panel) {
      for_routes(op_.I, [&](int32_t expert, int64_t at) {
        down_.prepare(gated_row(at), expert, prepared_gated(at));
      });
    }
    // Both add a token's routes in the order of their experts, and so give the same bits.
    if (cpu_schedule::keeps_routes(op_.routes)) {
      project_down_and_keep();
    } else {
      project_down_and_add();
    }
  }

 private:
  int64_t token(int64_t at) const { return scratch_.sorted[at] / int32_t(op_.top_k); }
  T* gated_row(int64_t at) const { return reinterpret_cast<T*>(scratch_.gated) + at * op_.I; }
  uint8_t* prepared_gated(int64_t at) const {
    return scratch_.prepared_gated + at * down_.row_bytes();
  }
  uint8_t* prepared_input(int64_t row) const {
    return scratch_.prepared_input + row * gate_up_.row_bytes();
  }
  Sums* totals(int64_t panel) const { return scratch_.totals + panel * op_.M; }

  void plan() {
    local_routes_ = sort_routes(op_.topk_ids, op_.expert_map, op_.E, /*block=*/1, scratch_.starts,
                                scratch_.ends, scratch_.sorted);
    blocks_ = cut_into_blocks(op_.E, scratch_.starts, scratch_.ends, kMaxRows, scratch_.blocks);
    with_float_type(op_.topk_weights.dtype, [&](auto type) {
      const auto* given = op_.topk_weights.as<decltype(type)>();
      for (int64_t route = 0; route < op_.routes; route += kLanes) {
        const int64_t left = op_.routes - route;
        store(scratch_.routing_weights + route, load(given + route, left), left);
      }
    });
  }

  // Calls `visit(expert, at)`, which touches `width` elements.
  template <class Visit>
  void for_routes(int64_t width, Visit visit) const {
    parallel_for(threads_for(context_, local_routes_ * width), blocks_, [&](int64_t number) {
      const RouteBlock& block = scratch_.blocks[number];
      for (int64_t at = block.first; at < block.first + block.count; ++at) visit(block.expert, at);
    });
  }

  void prepare_input() const {
    if (op_.gate_up_order.present) {
      for_routes(op_.H, [&](int32_t expert, int64_t at) {
        gate_up_.prepare(op_.input.row<T>(token(at)), expert, prepared_input(at));
      });
    } else if (gate_up_.row_bytes() > 0) {
      parallel_for(threads_for(context_, op_.M * op_.H), op_.M, [&](int64_t m) {
        gate_up_.prepare(op_.input.row<T>(m), /*expert=*/0, prepared_input(m));
      });
    }
  }

  const void* gate_up_input(int64_t at) const {
    if (gate_up_.row_bytes() == 0) return op_.input.row<T>(token(at));
    return prepared_input(op_.gate_up_order.present ? at : token(at));
  }

  const void* down_input(int64_t at) const {
    if (down_.row_bytes() == 0) return gated_row(at);
    return prepared_gated(at);
  }

  // Adds an expert's `count` biases, from `first` on, to each row's sums from `column` on.
  void add_bias(const Tensor& bias, const RouteBlock& block, int64_t first, int count, int column,
                Sums* sums) const {
    if (!bias.present) return;
    for (int i = 0; i < count; i += kLanes) {
      const Floats added = load(bias.row<T>(block.expert) + first + i);
      for (int r = 0; r < block.count; ++r) {
        store(sums[r] + column + i, load(sums[r] + column + i) + added);
      }
    }
  }

  void project_gate_up(const RouteBlock& block, int64_t panel) const {
    const void* rows[kMaxRows] = {};
    for (int r = 0; r < block.count; ++r) rows[r] = gate_up_input(block.first + r);
    alignas(64) Sums sums[kMaxRows];
    gate_up_.multiply(block.expert, panel, rows, block.count, sums);
    add_bias(op_.gate_up_bias, block, panel * kGateWidth, kGateWidth, 0, sums);
    add_bias(op_.gate_up_bias, block, op_.I + panel * kGateWidth, kGateWidth, kGateWidth, sums);

    // A panel gives each row one Int8Block, which is best rounded while it is still in L1.
    static_assert(kGateWidth == Int8Block::kChannels);
    T to_round[kMaxRows][kGateWidth];
    const bool rounds_now = scratch_.rounds_by_panel;
    for (int r = 0; r < block.count; ++r) {
      T* out = rounds_now ? to_round[r] : gated_row(block.first + r) + panel * kGateWidth;
      for (int i = 0; i < kGateWidth; i += kLanes) {
        store(out + i, activate_expert(op_, load(sums[r] + i), load(sums[r] + kGateWidth + i)));
      }
    }
    if (!rounds_now) return;
    for (int r = 0; r < block.count; ++r) {
      down_.prepare_block(to_round[r], panel, prepared_gated(block.first + r));
    }
  }

  void project_down(const RouteBlock& block, int64_t panel, Sums* sums) const {
    const void* rows[kMaxRows] = {};
    for (int r = 0; r < block.count; ++r) rows[r] = down_input(block.first + r);
    down_.multiply(block.expert, panel, rows, block.count, sums);
    const int64_t first = panel * kPanelWidth;
    add_bias(op_.down_bias, block, first, lesser(kPanelWidth, op_.H - first), 0, sums);
  }

  void project_down_and_keep() const {
    const int64_t panels = scratch_.down_panels;
    const auto kept = [&](int64_t panel) { return scratch_.kept + panel * op_.routes; };
    parallel_for(threads_, blocks_ * panels, [&](int64_t task) {
      const RouteBlock& block = scratch_.blocks[task / panels];
      project_down(block, task % panels, kept(task % panels) + block.first);
    });
    parallel_for(threads_for(context_, op_.routes * op_.H), panels, [&](int64_t panel) {
      memset(totals(panel), 0, op_.M * sizeof(Sums));
      add_to_totals(panel, 0, local_routes_, kept(panel));
      write_out(panel);
    });
  }

  // A task owns some panels' totals, so they need no locks.
  void project_down_and_add() const {
    const int64_t panels = scratch_.down_panels, parts = lesser(threads_, panels);
    parallel_for(threads_, parts, [&](int64_t part) {
      const int64_t first = panels * part / parts, end = panels * (part + 1) / parts;
      memset(totals(first), 0, (end - first) * op_.M * sizeof(Sums));
      for (const RouteBlock* block = scratch_.blocks; block < scratch_.blocks + blocks_; ++block) {
        for (int64_t panel = first; panel < end; ++panel) {
          alignas(64) Sums sums[kMaxRows];
          project_down(*block, panel, sums);
          add_to_totals(panel, block->first, block->count, sums);
        }
      }
      for (int64_t panel = first; panel < end; ++panel) write_out(panel);
    });
  }

  // `results` are those of `count` routes, from `first` on.
  void add_to_totals(int64_t panel, int64_t first, int count, const Sums* results) const {
    for (int r = 0; r < count; ++r) {
      const Floats routing_weight = splat(scratch_.routing_weights[scratch_.sorted[first + r]]);
      float* total = totals(panel)[token(first + r)];
      for (int i = 0; i < kPanelWidth; i += kLanes) {
        store(total + i, multiply_add(load(results[r] + i), routing_weight, load(total + i)));
      }
    }
  }

  void write_out(int64_t panel) const {
    const int64_t first = panel * kPanelWidth, count = lesser(kPanelWidth, op_.H - first);
    for (int64_t m = 0; m < op_.M; ++m) {
      T* out = op_.out.row<T>(m) + first;
      for (int i = 0; i < count; i += kLanes) store(out + i, load(totals(panel)[m] + i));
    }
  }

  const QuantizedExperts& op_;
  const Scratch& scratch_;
  const Context& context_;
  const int threads_;
  const Projection<T> gate_up_, down_;
  int64_t blocks_ = 0, local_routes_ = 0;
};

void run(const QuantizedExperts& op, const Scratch& scratch, const Context& context) {
  if (op.M == 0) return;
  with_half_type(op.input.dtype,
                 [&](auto type) { Layer<decltype(type)>(op, scratch, context).run(); });
}

}  // namespace

const Kernel quantized_experts = knows_revision(2, kernel_of<QuantizedExperts, Scratch, run>());

}  // namespace opyard::OPYARD_TARGET
