#include "generated/ops/moe_wna16_gemm.h"

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Routes of one expert, and the first of the 64 outputs that are computed for them.
struct Job {
  int64_t expert, first_output;
  int count = 0;
  int32_t routes[kMaxRows];
};

// The weights are not packed, so each slab is packed on the stack just before its use.
template <class Format, class T>
void multiply(const MoeWna16Gemm& op, SlabMultiplier multiply_slab, const Job& job) {
  using Record = CpuRecord<Format>;
  using Piece = typename Record::Piece;
  const PlainWeights<Format> weights(op.b_qweight, op.b_scales, op.b_qzeros);
  const int columns = lesser(kPanelWidth, op.N - job.first_output);
  const int depth = depth_for<Format>(op.group_size), words = depth / Record::kPieceChannels;
  const void* rows[kMaxRows] = {};
  for (int r = 0; r < job.count; ++r) rows[r] = op.input.row<T>(job.routes[r] / op.top_k);

  alignas(64) Sums sums[kMaxRows];
  memset(sums, 0, job.count * sizeof(Sums));
  typename Format::Header header{};
  alignas(64) Piece pieces[kMaxDepth / Record::kPieceChannels][kPanelWidth] = {};
  for (int64_t k = 0; k < op.K; k += depth) {
    const int64_t group = k / op.group_size;
    for (int column = 0; column < columns; ++column) {
      const int64_t n = job.first_output + column;
      header.scale[column] = weights.scale(job.expert, n, group);
      header.zero[column] = weights.zero(job.expert, n, group);
      const uint8_t* from = weights.row(job.expert, n) + k * Format::kBits / 8;
      for (int word = 0; word < words; ++word) {
        pieces[word][column] = read<Piece>(from + word * sizeof(Piece));
      }
    }
    multiply_slab(&header, pieces[0], depth, rows, job.count, k, sums);
  }

  for (int r = 0; r < job.count; ++r) {
    const int64_t route = job.routes[r];
    const float routing_weight = op.topk_weights.present ? op.topk_weights.as<float>()[route] : 1;
    T* out = op.output.as<T>() + route * op.N + job.first_output;
    for (int i = 0; i < columns; i += kLanes) {
      store(out + i, load(sums[r] + i) * routing_weight, columns - i);
    }
  }
}

template <class Format, class T>
void multiply_block(const MoeWna16Gemm& op, SlabMultiplier multiply_slab, int64_t block,
                    int64_t panel) {
  Job job;
  job.expert = op.expert_ids.index(block);
  job.first_output = panel * kPanelWidth;
  if (job.expert < 0 || job.expert >= op.E) return;
  const int64_t end = lesser((block + 1) * op.block_size_m, op.L);
  for (int64_t at = block * op.block_size_m; at < end; ++at) {
    const int32_t route = op.sorted_token_ids.index(at);
    if (route >= op.routes) break;
    if (route >= 0) job.routes[job.count++] = route;
    if (job.count == kMaxRows) {
      multiply<Format, T>(op, multiply_slab, job);
      job.count = 0;
    }
  }
  if (job.count > 0) multiply<Format, T>(op, multiply_slab, job);
}

template <class Format, class T>
void multiply_blocks(const MoeWna16Gemm& op, const Context& context) {
  const SlabMultiplier multiply_slab = half_multipliers(Format::kFormat, op.input.dtype).slab;
  memset(op.output.data, 0, op.output.count() * sizeof(T));
  const int64_t listed = op.num_tokens_post_pad.index(0), panels = ceil_div(op.N, kPanelWidth);
  const int64_t blocks = listed > 0 ? lesser(op.blocks, ceil_div(listed, op.block_size_m)) : 0;
  parallel_for(threads_for(context, op.N * op.K), blocks * panels, [&](int64_t task) {
    multiply_block<Format, T>(op, multiply_slab, task / panels, task % panels);
  });
}

void run(const MoeWna16Gemm& op, const Context& context) {
  if (op.output.count() == 0) return;
  with_integer_format(CpuFormats{}, op.bit, [&](auto format) {
    with_half_type(op.input.dtype, [&](auto type) {
      multiply_blocks<decltype(format), decltype(type)>(op, context);
    });
  });
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
