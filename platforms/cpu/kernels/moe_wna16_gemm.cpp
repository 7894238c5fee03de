#include "generated/ops/moe_wna16_gemm.h"

#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Routes of one expert, and the columns that they are multiplied for.
struct Job {
  int64_t expert, first_column;
  int count = 0;
  int32_t routes[kMaxRows];
};

// The weights are not packed, so each slab is packed on the stack just before its use.
template <class T>
void multiply(const MoeWna16Gemm& op, const Job& job) {
  const Wna16 weights(op.b_qweight, op.b_scales, op.b_qzeros, op.bit);
  const int columns = lesser(kPanelWidth, op.N - job.first_column);
  const int depth = depth_for(op.group_size), words = depth * op.bit / 32;
  const T* rows[kMaxRows];
  for (int r = 0; r < job.count; ++r) rows[r] = op.input.row<T>(job.routes[r] / op.top_k);

  alignas(64) Sums sums[kMaxRows];
  memset(sums, 0, job.count * sizeof(Sums));
  CpuPanels::Record record{};
  alignas(64) CpuPanels::Piece pieces[kMaxDepth / kPieceBytes][kPanelWidth] = {};
  for (int64_t k = 0; k < op.K; k += depth) {
    const int64_t group = k / op.group_size;
    for (int column = 0; column < columns; ++column) {
      const int64_t n = job.first_column + column;
      record.scales[column] = weights.scale(job.expert, n, group);
      record.zeros[column] = weights.zero(job.expert, n, group);
      const uint8_t* from = weights.row(job.expert, n) + k * op.bit / 8;
      for (int word = 0; word < words; ++word) {
        pieces[word][column] = read<CpuPanels::Piece>(from + word * kPieceBytes);
      }
    }
    accumulate({&record, pieces[0], depth, int(op.bit)}, rows, job.count, k, sums);
  }

  for (int r = 0; r < job.count; ++r) {
    const float share = op.topk_weights.present ? op.topk_weights.as<float>()[job.routes[r]] : 1;
    T* out = op.output.as<T>() + job.routes[r] * op.N + job.first_column;
    for (int i = 0; i < columns; i += kLanes)
      store(out + i, load(sums[r] + i) * share, columns - i);
  }
}

template <class T>
void multiply_block(const MoeWna16Gemm& op, int64_t block, int64_t panel) {
  Job job;
  job.expert = op.expert_ids.index(block);
  job.first_column = panel * kPanelWidth;
  if (job.expert < 0 || job.expert >= op.E) return;
  const int64_t end = lesser((block + 1) * op.block_size_m, op.L);
  for (int64_t at = block * op.block_size_m; at < end; ++at) {
    const int32_t route = op.sorted_token_ids.index(at);
    if (route >= op.routes) break;
    if (route >= 0) job.routes[job.count++] = route;
    if (job.count < kMaxRows) continue;
    multiply<T>(op, job);
    job.count = 0;
  }
  if (job.count) multiply<T>(op, job);
}

void run(const MoeWna16Gemm& op, const Context& context) {
  if (op.output.count() == 0) return;
  memset(op.output.data, 0, op.output.count() * op.output.item_size());
  const int64_t listed = op.num_tokens_post_pad.index(0), panels = ceil_div(op.N, kPanelWidth);
  const int64_t blocks = listed > 0 ? lesser(op.blocks, ceil_div(listed, op.block_size_m)) : 0;
  with_half_type(op.input.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.N * op.K), blocks * panels, [&](int64_t task) {
      multiply_block<decltype(type)>(op, task / panels, task % panels);
    });
  });
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
