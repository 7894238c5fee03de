#include "generated/ops/split_gguf_blocks.h"

#include <cstring>

#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr uint16_t kFloat16Sign = 0x8000;

// The parts of one block.
struct Parts {
  uint8_t* __restrict codes;
  uint16_t *scales, *minimums;
  uint8_t *subscales, *subminimums;
};

uint16_t half_at(const uint8_t* bytes) { return bytes[0] | bytes[1] << 8; }

// The low halves of kRun bytes are the first kRun codes, and the high halves are the next.
template <int kRun>
void pair_neighbours(const uint8_t* __restrict from, uint8_t* __restrict to) {
  for (int i = 0; i < kRun / 2; ++i) {
    to[i] = (from[2 * i] & 0x0F) | from[2 * i + 1] << 4;
    to[kRun / 2 + i] = from[2 * i] >> 4 | (from[2 * i + 1] & 0xF0);
  }
}

// | scale | 32 codes |
void split_q4_0(const uint8_t* block, const Parts& parts) {
  parts.scales[0] = half_at(block);
  pair_neighbours<16>(block + 2, parts.codes);
}

// | scale | -minimum | 4 subscales | 4 subminimums | the low bits of 4 more of each | 256 codes |
void split_q4_k(const uint8_t* block, const Parts& parts) {
  parts.scales[0] = parts.scales[1] = half_at(block);
  parts.minimums[0] = parts.minimums[1] = half_at(block + 2) ^ kFloat16Sign;
  for (int i = 0; i < 4; ++i) {
    // The top two bits of the first four bytes of each kind are the high bits of the last four.
    const uint8_t subscale = block[4 + i], subminimum = block[8 + i], rest = block[12 + i];
    parts.subscales[i] = subscale & 63;
    parts.subminimums[i] = subminimum & 63;
    parts.subscales[4 + i] = (rest & 15) | subscale >> 6 << 4;
    parts.subminimums[4 + i] = rest >> 4 | subminimum >> 6 << 4;
  }
  for (int at = 0; at < 128; at += 32) pair_neighbours<32>(block + 16 + at, parts.codes + at);
}

// | the low 4 bits of 256 codes | their high 2 bits | 16 subscales | scale |
void split_q6_k(const uint8_t* block, const Parts& parts) {
  for (int half = 0; half < 2; ++half) {
    const uint8_t *low = block + 64 * half, *high = block + 128 + 32 * half;
#pragma GCC unroll 4
    for (int run = 0; run < 4; ++run) {
      uint8_t codes[32];
      for (int i = 0; i < 32; ++i) {
        const uint8_t low_bits = low[run % 2 * 32 + i] >> (run / 2 * 4) & 15;
        codes[i] = low_bits | (high[i] >> (2 * run) & 3) << 4;
      }
      memcpy(parts.codes + 128 * half + 32 * run, codes, sizeof codes);
    }
  }
  memcpy(parts.subscales, block + 192, 16);
  parts.scales[0] = parts.scales[1] = half_at(block + 208);
}

// The blocks of one row of a tensor. If the tensor is absent, they all lie in a spare place.
template <class T>
class RowOfBlocks {
 public:
  RowOfBlocks(const Tensor& tensor, int64_t first_block)
      : first_(tensor.present ? tensor.row<T>(first_block) : spare_),
        stride_(tensor.present ? tensor.strides[2] : 0) {}

  T* operator[](int64_t block) const { return first_ + block * stride_; }

 private:
  T spare_[16];
  T* const first_;
  const int64_t stride_;
};

template <void (*split)(const uint8_t*, const Parts&)>
void split_rows(const SplitGgufBlocks& op, const Context& context) {
  parallel_for(threads_for(context, op.blocks.count()), op.E * op.N, [&](int64_t row) {
    const int64_t first = row * op.B;
    RowOfBlocks<uint8_t> blocks(op.blocks, first), codes(op.qweight, first);
    RowOfBlocks<uint8_t> subscales(op.subscales, first), subminimums(op.subminimums, first);
    RowOfBlocks<uint16_t> scales(op.scales, first), minimums(op.minimums, first);
    for (int64_t b = 0; b < op.B; ++b) {
      split(blocks[b], {codes[b], scales[b], minimums[b], subscales[b], subminimums[b]});
    }
  });
}

void run(const SplitGgufBlocks& op, const Context& context) {
  if (op.blocks.count() == 0) return;
  switch (op.kind) {
    case SplitGgufBlocks::Kind::q4_0:
      return split_rows<split_q4_0>(op, context);
    case SplitGgufBlocks::Kind::q4_k:
      return split_rows<split_q4_k>(op, context);
    case SplitGgufBlocks::Kind::q6_k:
      return split_rows<split_q6_k>(op, context);
  }
}

}  // namespace

const Kernel split_gguf_blocks = kernel_of<SplitGgufBlocks, run>();

}  // namespace opyard::OPYARD_TARGET
