// Which rows a tile has, which keys they see, and where those keys lie.
#pragma once

#include <algorithm>

#include "platforms/cpu/attention/block.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET::attention {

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

// A sequence's rows for one KV head are numbered token by token, with a token's heads together.
struct Tile {
  const Problem& problem;
  Keys keys;
  Range tokens;  // of the whole sequence
  int64_t kv_head, first_row;
  int rows;
  int64_t group_size = problem.group_size();

  int64_t token(int row) const { return tokens.first + (first_row + row) / group_size; }
  int64_t head(int row) const { return kv_head * group_size + (first_row + row) % group_size; }

  // A number that no other tile gives to a row. All are less than the tokens times the heads.
  int64_t row_number(int row) const {
    const int64_t rows_per_head = (tokens.end - tokens.first) * group_size;
    return tokens.first * problem.heads() + kv_head * rows_per_head + first_row + row;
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
  __attribute__((noinline)) void locate(int64_t start, Range wanted, Block<T>& block) const {
    block.count = std::clamp<int64_t>(wanted.end - start, 0, kBlockKeys);
    for (int at = 0; at < kBlockKeys; at += kRunKeys) {
      const Run run = run_at(start + at, wanted);
      point_at(problem.keys, run, block.keys + at);
      point_at(problem.values, run, block.values + at);
      for (int i = 0; i < kRunKeys; i += kLanes) {
        const Ints numbers = lane_numbers() + i;
        const Ints is_wanted = (numbers >= run.first) & (numbers < run.end);
        const Ints positions = is_wanted ? numbers + int32_t(start + at) : Ints{} + block.kLeftOut;
        memcpy(block.positions + at + i, &positions, sizeof positions);
      }
    }
  }

 private:
  // A page's size is a multiple of this, so a run of keys lies in one page.
  static constexpr int kRunKeys = 16;

  struct Run {
    int64_t page, token;  // where its first key lies
    int first, end;       // those of its keys that are wanted
  };

  Run run_at(int64_t position, Range wanted) const {
    const int first = std::clamp<int64_t>(wanted.first - position, 0, kRunKeys);
    const int end = std::clamp<int64_t>(wanted.end - position, 0, kRunKeys);
    if (first >= end) return {};
    if (!problem.block_table.present) return {0, keys.first_token + position, first, end};
    // A 64-bit division takes several times as long on older CPUs.
    const uint32_t page_size = problem.page_size;
    const int64_t page = keys.pages[uint32_t(position) / page_size];
    if (page < 0 || page >= problem.pages) return {};
    return {page, uint32_t(position) % page_size, first, end};
  }

  template <class T>
  void point_at(const Cache& cache, Run run, const T** pointers) const {
    const int64_t stride = cache.token_stride;
    const T* data = static_cast<const T*>(cache.data);
    const int64_t offset =
        run.page * cache.page_stride + kv_head * cache.head_stride + run.token * stride;
    if (run.end - run.first == kRunKeys) {
      for (int i = 0; i < kRunKeys; ++i) pointers[i] = opaque(data + offset + i * stride);
    } else {
      std::fill_n(pointers, kRunKeys, Block<T>::kZeros);
      for (int i = run.first; i < run.end; ++i) pointers[i] = data + offset + i * stride;
    }
  }
};

}  // namespace opyard::OPYARD_TARGET::attention
