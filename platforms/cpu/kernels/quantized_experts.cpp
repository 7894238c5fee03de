#include "generated/ops/quantized_experts.h"

#include "platforms/cpu/activations.h"
#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"
#include "platforms/cpu/sorted_routes.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Up to kMaxRows neighbours in the sorted list of routes, all of one expert.
struct Block {
  int32_t expert, first, count;
};

struct Scratch {
  const QuantizedExperts& op;
  Workspace& workspace;
  int32_t* starts = workspace.take<int32_t>(op.E);
  int32_t* ends = workspace.take<int32_t>(op.E);
  int32_t* sorted = workspace.take<int32_t>(op.routes);
  float* routing_weights = workspace.take<float>(op.routes);
  Block* blocks = workspace.take<Block>(op.E + op.routes / kMaxRows);
  // These three have a row for each sorted route.
  uint16_t* gated = workspace.take<uint16_t>(op.routes * op.I);
  uint16_t* reordered_input =
      workspace.take<uint16_t>(op.gate_up_order.present ? op.routes * op.H : 0);
  uint16_t* reordered_gated =
      workspace.take<uint16_t>(op.down_order.present ? op.routes * op.I : 0);
  Sums* totals = workspace.take<Sums>(ceil_div(op.H, kPanelWidth) * op.M);  // [panel][token]
};

// A route is known here by `at`, its place in the sorted list.
template <class T>
class Layer {
 public:
  Layer(const QuantizedExperts& op, const Scratch& scratch, const Context& context)
      : op_(op), scratch_(scratch), threads_(threads_for(context, op.H * op.I)) {}

  void run() {
    plan();
    project_gate_up();
    project_down();
  }

 private:
  T* gated_row(int64_t at) const { return reinterpret_cast<T*>(scratch_.gated) + at * op_.I; }
  int64_t token(int64_t at) const { return scratch_.sorted[at] / int32_t(op_.top_k); }

  void plan() {
    sort_routes(op_.topk_ids, op_.expert_map, op_.E, /*block=*/1, scratch_.starts, scratch_.ends,
                scratch_.sorted);
    for (int32_t expert = 0; expert < op_.E; ++expert) {
      const int32_t end = scratch_.ends[expert];
      for (int32_t first = scratch_.starts[expert]; first < end; first += kMaxRows) {
        scratch_.blocks[blocks_++] = {expert, first, std::min(kMaxRows, end - first)};
      }
    }
    with_float_type(op_.topk_weights.dtype, [&](auto type) {
      const auto* given = op_.topk_weights.as<decltype(type)>();
      for (int64_t route = 0; route < op_.routes; route += kLanes) {
        const int64_t left = op_.routes - route;
        store(scratch_.routing_weights + route, load(given + route, left), left);
      }
    });
  }

  void project_gate_up() const {
    const auto inputs = in_order([&](int64_t at) { return op_.input.row<T>(token(at)); },
                                 op_.gate_up_order, scratch_.reordered_input);
    const int64_t panels = op_.gate_up_panels;
    parallel_for(threads_, blocks_ * panels, [&](int64_t task) {
      gate_up(scratch_.blocks[task / panels], task % panels, inputs);
    });
  }

  // A thread owns some panels and meets the experts in rising order, so sums need no locks and come
  // out the same with any number of threads.
  void project_down() const {
    const auto inputs = in_order([&](int64_t at) { return gated_row(at); }, op_.down_order,
                                 scratch_.reordered_gated);
    const int64_t panels = ceil_div(op_.H, kPanelWidth), parts = lesser(threads_, panels);
    parallel_for(threads_, parts, [&](int64_t part) {
      down(panels * part / parts, panels * (part + 1) / parts, inputs);
    });
  }

  // Gives a function like `row_of`, whose rows have their channels in the order that their expert
  // was packed in.
  template <class RowOf>
  auto in_order(RowOf row_of, const Tensor& order, uint16_t* buffer) const {
    T* const copies = order.present ? reinterpret_cast<T*>(buffer) : nullptr;
    const int64_t width = order.present ? order.shape[1] : 0;
    if (order.present) {
      parallel_for(threads_, blocks_, [&](int64_t number) {
        const Block& block = scratch_.blocks[number];
        const uint32_t* channels = order.row<uint32_t>(block.expert);
        for (int64_t at = block.first; at < block.first + block.count; ++at) {
          reorder(row_of(at), channels, width, copies + at * width);
        }
      });
    }
    return [=](int64_t at) -> const T* { return copies ? copies + at * width : row_of(at); };
  }

  template <class RowOf>
  void multiply(PanelMultiplier<T> multiplier, const Tensor& packed, const Layout& layout,
                const Block& block, int64_t panel, RowOf row_of, Sums* sums) const {
    const T* rows[kMaxRows];
    for (int r = 0; r < block.count; ++r) rows[r] = row_of(block.first + r);
    multiplier(Panels(packed), block.expert, panel, layout.group_size, rows, block.count, sums);
  }

  // Adds an expert's `count` biases, from `first` on, to each row's sums from `column` on.
  void add_bias(const Tensor& bias, const Block& block, int64_t first, int count, int column,
                Sums* sums) const {
    if (!bias.present) return;
    for (int i = 0; i < count; i += kLanes) {
      const Floats added = load(bias.row<T>(block.expert) + first + i);
      for (int r = 0; r < block.count; ++r) {
        store(sums[r] + column + i, load(sums[r] + column + i) + added);
      }
    }
  }

  template <class RowOf>
  void gate_up(const Block& block, int64_t panel, RowOf row_of) const {
    alignas(64) Sums sums[kMaxRows];
    multiply(gate_up_multiplier_, op_.gate_up, op_.gate_up_layout, block, panel, row_of, sums);
    add_bias(op_.gate_up_bias, block, panel * kGateWidth, kGateWidth, 0, sums);
    add_bias(op_.gate_up_bias, block, op_.I + panel * kGateWidth, kGateWidth, kGateWidth, sums);
    for (int r = 0; r < block.count; ++r) {
      T* out = gated_row(block.first + r) + panel * kGateWidth;
      for (int i = 0; i < kGateWidth; i += kLanes) {
        store(out + i, activate_expert(op_, load(sums[r] + i), load(sums[r] + kGateWidth + i)));
      }
    }
  }

  template <class RowOf>
  void down(int64_t first_panel, int64_t end_panel, RowOf row_of) const {
    const auto totals = [&](int64_t panel) { return scratch_.totals + panel * op_.M; };
    memset(totals(first_panel), 0, (end_panel - first_panel) * op_.M * sizeof(Sums));
    for (const Block* block = scratch_.blocks; block < scratch_.blocks + blocks_; ++block) {
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        alignas(64) Sums sums[kMaxRows];
        multiply(down_multiplier_, op_.down, op_.down_layout, *block, panel, row_of, sums);
        const int64_t first = panel * kPanelWidth;
        add_bias(op_.down_bias, *block, first, lesser(kPanelWidth, op_.H - first), 0, sums);
        for (int r = 0; r < block->count; ++r) {
          const int32_t route = scratch_.sorted[block->first + r];
          const Floats routing_weight = splat(scratch_.routing_weights[route]);
          float* total = totals(panel)[token(block->first + r)];
          for (int i = 0; i < kPanelWidth; i += kLanes) {
            store(total + i, multiply_add(load(sums[r] + i), routing_weight, load(total + i)));
          }
        }
      }
    }
    const int64_t end = lesser(end_panel * kPanelWidth, op_.H);
    for (int64_t m = 0; m < op_.M; ++m) {
      T* out = op_.out.row<T>(m);
      for (int64_t n = first_panel * kPanelWidth; n < end; n += kLanes) {
        store(out + n, load(totals(n / kPanelWidth)[m] + n % kPanelWidth));
      }
    }
  }

  const QuantizedExperts& op_;
  const Scratch& scratch_;
  const int threads_;
  const PanelMultiplier<T> gate_up_multiplier_ = panel_multiplier<T>(op_.gate_up_layout.format);
  const PanelMultiplier<T> down_multiplier_ = panel_multiplier<T>(op_.down_layout.format);
  int64_t blocks_ = 0;
};

void run(const QuantizedExperts& op, const Scratch& scratch, const Context& context) {
  if (op.M == 0) return;
  with_half_type(op.input.dtype,
                 [&](auto type) { Layer<decltype(type)>(op, scratch, context).run(); });
}

}  // namespace

const Kernel quantized_experts = kernel_of<QuantizedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
