#include "generated/ops/fused_experts.h"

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
  const FusedExperts& op;
  Workspace& workspace;
  int32_t* starts = workspace.take<int32_t>(op.E);
  int32_t* ends = workspace.take<int32_t>(op.E);
  int32_t* sorted = workspace.take<int32_t>(op.routes);
  float* shares = workspace.take<float>(op.routes);
  Block* blocks = workspace.take<Block>(op.E + op.routes / kMaxRows);
  // These three have a row for each sorted route.
  uint16_t* gated = workspace.take<uint16_t>(op.routes * op.I);
  uint16_t* reordered_input = workspace.take<uint16_t>(op.gate_up_order.present * op.routes * op.H);
  uint16_t* reordered_gated = workspace.take<uint16_t>(op.down_order.present * op.routes * op.I);
  Sums* totals = workspace.take<Sums>(ceil_div(op.H, kPanelWidth) * op.M);  // [panel][token]
};

template <class T>
class Layer {
 public:
  Layer(const FusedExperts& op, const Scratch& scratch, const Context& context)
      : op_(op), scratch_(scratch), threads_(threads_for(context, op.H * op.I)) {}

  void run() {
    plan();
    const auto token_row = [&](int64_t at) { return op_.input.row<T>(token(at)); };
    const auto gated_row = [&](int64_t at) { return gated() + at * op_.I; };

    const auto inputs = in_order(token_row, op_.gate_up_order, scratch_.reordered_input);
    const int64_t panels = op_.gate_up_panels;
    parallel_for(threads_, blocks_ * panels, [&](int64_t task) {
      gate_up(scratch_.blocks[task / panels], task % panels, inputs);
    });

    // A thread owns some columns and meets the experts in rising order, so sums need no locks and
    // come out the same with any number of threads.
    const auto gated = in_order(gated_row, op_.down_order, scratch_.reordered_gated);
    const int64_t all = ceil_div(op_.H, kPanelWidth), parts = lesser(threads_, all);
    parallel_for(threads_, parts,
                 [&](int64_t part) { down(all * part / parts, all * (part + 1) / parts, gated); });
  }

 private:
  T* gated() const { return reinterpret_cast<T*>(scratch_.gated); }
  int64_t token(int64_t at) const { return scratch_.sorted[at] / int32_t(op_.top_k); }

  void plan() {
    sort_routes(op_.topk_ids, op_.expert_map, op_.E, 1, scratch_.starts, scratch_.ends,
                scratch_.sorted);
    for (int32_t expert = 0; expert < op_.E; ++expert) {
      const int32_t end = scratch_.ends[expert];
      for (int32_t first = scratch_.starts[expert]; first < end; first += kMaxRows) {
        scratch_.blocks[blocks_++] = {expert, first, std::min(kMaxRows, end - first)};
      }
    }
    with_float_type(op_.topk_weights.dtype, [&](auto type) {
      for (int64_t i = 0; i < op_.routes; i += kLanes) {
        const int64_t left = op_.routes - i;
        store(scratch_.shares + i, load(op_.topk_weights.as<decltype(type)>() + i, left), left);
      }
    });
  }

  // Gives each sorted route's row with its channels in the order that its expert was packed in.
  template <class Row>
  auto in_order(Row row, const Tensor& order, uint16_t* buffer) const {
    T* const copies = order.present ? reinterpret_cast<T*>(buffer) : nullptr;
    const int64_t width = copies ? order.shape[1] : 0;
    parallel_for(threads_, copies ? blocks_ : 0, [&](int64_t b) {
      const Block& block = scratch_.blocks[b];
      const uint32_t* channels = order.row<uint32_t>(block.expert);
      for (int64_t at = block.first; at < block.first + block.count; ++at) {
        reorder(row(at), channels, width, copies + at * width);
      }
    });
    return [=](int64_t at) -> const T* { return copies ? copies + at * width : row(at); };
  }

  template <class Row>
  void multiply(const CpuPanels& weights, int64_t group_size, const Block& block, int64_t panel,
                Row row, Sums* sums) const {
    const T* rows[kMaxRows];
    for (int r = 0; r < block.count; ++r) rows[r] = row(block.first + r);
    multiply_panel(weights, block.expert, panel, group_size, op_.bit, rows, block.count, sums);
  }

  template <class Row>
  void gate_up(const Block& block, int64_t panel, Row row) const {
    alignas(64) Sums sums[kMaxRows];
    multiply(CpuPanels(op_.gate_up), op_.gate_up_group_size, block, panel, row, sums);
    for (int r = 0; r < block.count; ++r) {
      T* out = gated() + (block.first + r) * op_.I + panel * kGateWidth;
      for (int i = 0; i < kGateWidth; i += kLanes) {
        store(out + i, swiglu(load(sums[r] + i), load(sums[r] + kGateWidth + i)));
      }
    }
  }

  template <class Row>
  void down(int64_t first_panel, int64_t end_panel, Row row) const {
    const auto totals = [&](int64_t panel) { return scratch_.totals + panel * op_.M; };
    memset(totals(first_panel), 0, (end_panel - first_panel) * op_.M * sizeof(Sums));
    for (const Block* block = scratch_.blocks; block < scratch_.blocks + blocks_; ++block) {
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        alignas(64) Sums sums[kMaxRows];
        multiply(CpuPanels(op_.down), op_.down_group_size, *block, panel, row, sums);
        for (int r = 0; r < block->count; ++r) {
          const Floats share = splat(scratch_.shares[scratch_.sorted[block->first + r]]);
          float* total = totals(panel)[token(block->first + r)];
          for (int i = 0; i < kPanelWidth; i += kLanes) {
            store(total + i, multiply_add(load(sums[r] + i), share, load(total + i)));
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

  const FusedExperts& op_;
  const Scratch& scratch_;
  const int threads_;
  int64_t blocks_ = 0;
};

void run(const FusedExperts& op, const Scratch& scratch, const Context& context) {
  if (op.M == 0) return;
  with_half_type(op.input.dtype,
                 [&](auto type) { Layer<decltype(type)>(op, scratch, context).run(); });
}

}  // namespace

const Kernel fused_experts = kernel_of<FusedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
