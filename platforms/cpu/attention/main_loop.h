// Takes one tile through one piece of its keys.
#pragma once

#include "platforms/cpu/activations.h"
#include "platforms/cpu/attention/few_rows.h"
#include "platforms/cpu/attention/operand.h"
#include "platforms/cpu/attention/softmax.h"
#include "platforms/cpu/attention/tile.h"
#include "platforms/cpu/heads.h"

namespace opyard::OPYARD_TARGET::attention {

static_assert(kBlockKeys % kOperandWidth == 0 && kBlockKeys <= kOperandDepth);

// The more rows a tile has, the more share the cost of staging an operand. An array of kTileFloats
// takes 54 KiB of stack.
constexpr int kMaxTileRows = 96, kTileFloats = kMaxTileRows * (128 + 16);

// The floats of a row's Softmax. The values are padded to whole operands.
inline int padded_value_width(const Problem& problem) {
  return ceil_div(problem.value_width(), kOperandWidth) * kOperandWidth;
}
inline int softmax_stride(const Problem& problem) { return padded_value_width(problem) + kLanes; }

inline int max_tile_rows(const Problem& problem) {
  const int64_t widest = std::max<int64_t>(problem.key_width, softmax_stride(problem));
  return lesser(kMaxTileRows, kTileFloats / widest);
}

template <class T>
class MainLoop {
 public:
  explicit MainLoop(const Tile& tile)
      : problem_(tile.problem),
        tile_(tile),
        queries_{query_memory_, problem_.key_width},
        sums_{sum_memory_, softmax_stride(problem_)} {
    for (int row = 0; row < tile.rows; ++row) {
      seen_[row] = tile.keys_seen_by(row);
      float* end = widen_query(problem_.query, row, queries_[row]);
      if (problem_.query_tail.present) widen_query(problem_.query_tail, row, end);
    }
  }

  // Calls `finish(piece)` after each piece, while `result` holds its softmaxes.
  template <class Finish>
  void run(Range pieces, Finish finish) {
    const Range wanted{seen_[0].first, seen_[tile_.rows - 1].end};
    int64_t start = std::max(pieces.first * kPieceKeys, wanted.first / kBlockKeys * kBlockKeys);
    Block<T> blocks[2], *block = &blocks[0], *next = &blocks[1];
    tile_.locate(start, wanted, *block);
    for (int64_t piece = pieces.first; piece < pieces.end; ++piece) {
      for (int row = 0; row < tile_.rows; ++row) result(row).clear();
      for (; start < lesser((piece + 1) * kPieceKeys, wanted.end); start += kBlockKeys) {
        tile_.locate(start + kBlockKeys, wanted, *next);
        add_block(*block, *next);
        std::swap(block, next);
      }
      finish(piece);
    }
  }

  Softmax result(int row) const { return {sums_[row], padded_value_width(problem_)}; }

 private:
  __attribute__((noinline)) void add_block(const Block<T>& block, const Block<T>& next) {
    score(block, next);
    for (int row = 0; row < tile_.rows; ++row) weigh(block, row);
    sum_values(block, next);
  }

  // Returns the end of what it wrote.
  float* widen_query(const Tensor& query, int row, float* to) const {
    const T* from = head_of<T>(query, tile_.token(row), tile_.head(row));
    const int64_t width = query.shape[2];
    for (int64_t i = 0; i < width; i += kLanes) store(to + i, load(from + i));
    return to + width;
  }

  void score(const Block<T>& block, const Block<T>& next) {
    const int width = problem_.key_width;
    if (tile_.rows <= kFewRows) {
      return with_constant<kFewRows>(tile_.rows, [&](auto rows) {
        score_keys<rows()>(queries_, block, next, width, scores_);
      });
    }
    std::fill_n(score_memory_, tile_.rows * kBlockKeys, 0.f);
    for (int key = 0; key < block.count; key += kOperandWidth) {
      for (int channel = 0; channel < width; channel += kOperandDepth) {
        operand_.stage_keys(block.keys + key, next.keys + key, channel,
                            lesser(kOperandDepth, width - channel));
        operand_.multiply(queries_.from(0, channel), tile_.rows, scores_.from(0, key));
      }
    }
  }

  void weigh(const Block<T>& block, int row) {
    const int32_t first = seen_[row].first, end = seen_[row].end;
    const float scale = problem_.scale, softcap = problem_.softcap;
    float* scores = scores_[row];
    for (int key = 0; key < kBlockKeys; key += kLanes) {
      Floats x = load(scores + key) * scale;
      if (softcap != 0) x = softcap * tanh(x / softcap);
      const Ints positions = read<Ints>(block.positions + key);
      store(scores + key, (positions >= first) & (positions < end) ? x : splat(-INFINITY));
    }
    result(row).weigh(scores, kBlockKeys);
  }

  void sum_values(const Block<T>& block, const Block<T>& next) {
    const int width = problem_.value_width();
    if (tile_.rows <= kFewRows) {
      return with_constant<kFewRows>(
          tile_.rows, [&](auto rows) { add_values<rows()>(scores_, block, next, width, sums_); });
    }
    for (int channel = 0; channel < width; channel += kOperandWidth) {
      operand_.stage_values(block.values, next.values, block.count, channel, width);
      operand_.multiply(scores_, tile_.rows, sums_.from(0, channel));
    }
  }

  alignas(64) float query_memory_[kTileFloats];
  alignas(64) float sum_memory_[kTileFloats];
  alignas(64) float score_memory_[kMaxTileRows * kBlockKeys];
  Operand operand_;
  Range seen_[kMaxTileRows];

  const Problem& problem_;
  const Tile& tile_;
  const Rows queries_, sums_, scores_{score_memory_, kBlockKeys};
};

}  // namespace opyard::OPYARD_TARGET::attention
