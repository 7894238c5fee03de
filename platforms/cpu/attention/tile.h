// Which rows a tile has, which keys they see, and where those keys lie.
#pragma once

#include <algorithm>
#include <numeric>

#include "platforms/cpu/attention/attention.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kMaxKeyWidth = 576;
constexpr int kBlockKeys = 64;  // that the main loop takes at a time
static_assert(kPieceKeys % kBlockKeys == 0);

struct Range {
  int64_t first, end;
};

// A sequence's keys.
struct Keys {
  Keys(const Problem& problem, int64_t sequence) {
    if (problem.block_table.present) {
      length = std::max(problem.seq_lens[sequence], 0);
      pages = problem.block_table.row<int32_t>(sequence);
    } else {
      const int32_t* offsets = problem.cu_seqlens_k + sequence;
      first_token = std::clamp<int64_t>(offsets[0], 0, problem.max_keys);
      length = std::clamp<int64_t>(offsets[1], first_token, problem.max_keys) - first_token;
    }
    stored = lesser(length, problem.max_keys);
  }

  int64_t length;
  int64_t stored;                  // less than the length if the table is too short
  const int32_t* pages = nullptr;  // if they are paged
  int64_t first_token = 0;         // if they are not
};

// A key that is left out points at zeros, so that nothing in its place is read.
template <class T>
struct Block {
  static constexpr int32_t kLeftOut = -1;
  static constexpr T kZeros[kMaxKeyWidth] = {};

  const T* keys[kBlockKeys];
  const T* values[kBlockKeys];
  int32_t positions[kBlockKeys];
  int count;  // all keys from here on are left out
};

// A sequence's rows for one KV head are numbered token by token, with a token's heads together.
struct Tile {
  const Problem& problem;
  Keys keys;
  Range tokens;  // of the whole sequence
  int64_t kv_head, first_row;
  int rows;

  int64_t token(int row) const { return tokens.first + (first_row + row) / problem.group_size(); }
  int64_t head(int row) const {
    return kv_head * problem.group_size() + (first_row + row) % problem.group_size();
  }

  Range keys_seen_by(int row) const {
    const int64_t position = keys.length - (tokens.end - token(row));
    const int64_t first = problem.window ? position + 1 - problem.window : 0;
    const int64_t end = problem.causal ? position + 1 : keys.length;
    return {std::clamp<int64_t>(first, 0, keys.stored), std::clamp<int64_t>(end, 0, keys.stored)};
  }
  Range keys_seen() const { return {keys_seen_by(0).first, keys_seen_by(rows - 1).end}; }

  Range pieces() const {
    const Range seen = keys_seen();
    return {seen.first / kPieceKeys, ceil_div(seen.end, kPieceKeys)};
  }

  // Finds the kBlockKeys keys from `start`, and leaves out those that are not `wanted`.
  template <class T>
  void locate(int64_t start, Range wanted, Block<T>& block) const {
    std::fill_n(block.keys, kBlockKeys, block.kZeros);
    std::fill_n(block.values, kBlockKeys, block.kZeros);
    std::fill_n(block.positions, kBlockKeys, block.kLeftOut);
    const int64_t end = lesser(start + kBlockKeys, wanted.end);
    block.count = std::max<int64_t>(end - start, 0);

    // Each step takes a run of keys that lie in one page.
    for (int64_t at = std::max(start, wanted.first), run; at < end; at += run) {
      int64_t page = 0, token = keys.first_token + at;
      run = end - at;
      if (problem.block_table.present) {
        page = keys.pages[at / problem.page_size];
        token = at % problem.page_size;
        run = lesser(run, problem.page_size - token);
        if (page < 0 || page >= problem.pages) continue;
      }
      point_at(problem.keys, page, token, run, block.keys + (at - start));
      point_at(problem.values, page, token, run, block.values + (at - start));
      std::iota(block.positions + (at - start), block.positions + (at - start) + run, at);
    }
  }

 private:
  template <class T>
  void point_at(const Cache& cache, int64_t page, int64_t token, int64_t count,
                const T** pointers) const {
    const T* head =
        static_cast<const T*>(cache.data) + page * cache.page_stride + kv_head * cache.head_stride;
    for (int64_t i = 0; i < count; ++i) pointers[i] = head + (token + i) * cache.token_stride;
  }
};

}  // namespace opyard::OPYARD_TARGET::attention
