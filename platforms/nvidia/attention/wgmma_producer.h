// The producer warpgroup of attention's wgmma kernels, and the shared memory that it fills.
//
// Thread blocks are persistent: each works through many tasks. One warp copies their keys, one
// their values, and two their queries. Every matrix is cut into slices of 64 channels:
//
//   | slice 0: row 0, row 1, ... | slice 1: row 0, row 1, ... |
#pragma once

#include <numeric>

#include "platforms/nvidia/attention/attention.h"
#include "platforms/nvidia/attention/tensor_map.h"
#include "platforms/nvidia/warp_roles.h"

namespace opyard::nvidia {

template <int kRows, int kWidth>
struct alignas(kSwizzleAlignment) SwizzledMatrix {
  static constexpr int kSlices = kWidth / kBoxChannels, kSliceBytes = kRows * kSwizzledRowBytes;
  static constexpr int kRowChunks = kWidth / 8;  // of 16 bytes

  char slices[kSlices][kSliceBytes];

  __device__ char* chunk(int row, int number) {
    return slices[number / 8] + swizzled_place(row, number % 8);
  }

  // wgmma's descriptor for the rows from `row` on. Add `channels_offset` to choose their channels.
  __device__ uint64_t rows_from(int row) const {
    return swizzled_rows(slices[0] + row * kSwizzledRowBytes);
  }
  __device__ static constexpr uint32_t channels_offset(int k16) {
    return (k16 / 4 * kSliceBytes + k16 % 4 * 32) / 16;
  }

  // The descriptor of a transposed operand, for the slices from `slice` on. Add `rows_offset` to
  // choose its rows.
  __device__ uint64_t slices_from(int slice) const {
    return swizzled_rows(slices[slice], kSliceBytes);
  }
  __device__ static constexpr uint32_t rows_offset(int k16) { return k16 * kSwizzledRowBytes; }
};

// The barriers of a ring of kStages buffers. `turn` is the number of buffers filled before.
template <int kStages>
class Turns {
 public:
  __device__ void init(int producer_arrivals, int consumer_warps) {
    for (int stage = 0; stage < kStages; ++stage) {
      full_[stage].init(producer_arrivals);
      empty_[stage].init(consumer_warps * kWarpSize);
    }
  }

  __device__ Barrier& wait_until_empty(uint32_t turn) {
    empty_[turn % kStages].wait(turn / kStages % 2 ^ 1);
    return full_[turn % kStages];
  }
  __device__ void wait_until_full(uint32_t turn) { full_[turn % kStages].wait(turn / kStages % 2); }

  // Every lane calls it, after a wgmma_wait that follows its last use of the buffer.
  __device__ void release(uint32_t turn) { empty_[turn % kStages].arrive(); }

 private:
  Barrier full_[kStages], empty_[kStages];
};

// What the consumers need to know of a row, and of a task.
struct RowNotes {
  int32_t token, head;  // the token is -1 for a row past the tile's last
  int32_t first_key, end_key;
  float sink;
};
struct TaskNotes {
  static constexpr int32_t kNoMoreTasks = -1;

  int32_t first_key, steps;
  int32_t part, used_parts;
};

struct CacheMaps {
  CUtensorMap keys, values;
  int box_keys;  // the keys of one TMA copy, which never crosses a page

  CacheMaps(const Attention& a, int step_keys)
      : box_keys(a.paged ? std::gcd(a.keys.page_size, step_keys) : step_keys) {
    keys = tensor_map_of(a.keys, a.sizes.kv_heads, box_keys);
    values = a.is_mla() ? keys : tensor_map_of(a.values, a.sizes.kv_heads, box_keys);
  }
};

constexpr int kKeyWarp = 0, kValueWarp = 1, kFirstQueryWarp = 2, kQueryWarps = 2;

// Calls `visit` for this block's tasks that have work. Tasks come longest first, so each round
// deals them to the blocks in the opposite order to the last, which balances the load.
//
// It calls begin_kernel. The previous kernel seldom writes the offsets and lengths, so the first
// task is guessed from them before that wait, and passed to `prefetch`. Any guess stays in bounds.
template <class Prefetch, class Visit>
__device__ __forceinline__ void for_my_tasks(const AttentionLaunch& call, Prefetch prefetch,
                                             Visit visit) {
  const uint32_t tasks = call.grid.tasks;
  bool is_backwards = false, is_guess = true;
#pragma unroll 1
  for (uint32_t first = 0; first < tasks;) {
    const uint32_t number = first + (is_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (number >= tasks) break;
    const AttentionTask task(call.attention, call.grid, number);
    if (is_guess) {
      is_guess = false;
      if (task.has_work()) prefetch(task);
      begin_kernel();
      if (!call.attention.paged || !task.is_up_to_date()) continue;
    }
    if (task.has_work()) visit(task);
    first += gridDim.x;
    is_backwards = !is_backwards;
  }
}

// Steps start at multiples of their size, so a key has the same place in every task.
template <int kStepKeys>
__device__ TaskNotes notes_of(const AttentionTask& task) {
  const uint32_t first_step = uint32_t(task.keys.first) / kStepKeys;
  const int32_t steps = uint32_t(task.keys.end - 1) / kStepKeys - first_step + 1;
  return {int32_t(first_step * kStepKeys), task.keys.first < task.keys.end ? steps : 0, task.part,
          task.used_parts};
}

template <int kRows, int kWidth, int kStages>
struct QueryStages {
  using Matrix = SwizzledMatrix<kRows, kWidth>;

  RowNotes rows[kStages][kRows];
  TaskNotes tasks[kStages];
  Turns<kStages> turns;

  // Each thread arrives for its notes, and again for its copies.
  __device__ void init(int consumer_warps) {
    turns.init(2 * kQueryWarps * kWarpSize, consumer_warps);
  }

  template <class T, int kStepKeys>
  __device__ void produce(const AttentionLaunch& call, Matrix (&queries)[kStages]) {
    uint32_t turn = 0;
    const auto hand_over = [&](Barrier& full, const TaskNotes& notes) {
      if (threadIdx.x == kFirstQueryWarp * kWarpSize) tasks[turn % kStages] = notes;
      full.arrive();
      full.arrive_after_copies();
      ++turn;
    };
    const auto prefetch_nothing = [](const AttentionTask&) {};
    for_my_tasks(call, prefetch_nothing, [&](const AttentionTask& task) {
      Barrier& full = turns.wait_until_empty(turn);
      const int my_first = (producer_warp() - kFirstQueryWarp) * kWarpSize;
#pragma unroll 1
      for (int first = my_first; first < kRows; first += kQueryWarps * kWarpSize) {
        const RowNotes mine = rows[turn % kStages][first + lane()] = describe(task, first + lane());
        copy_rows<T>(call.attention, mine, first, task.rows - first, queries[turn % kStages]);
      }
      hand_over(full, notes_of<kStepKeys>(task));
    });
    hand_over(turns.wait_until_empty(turn), {0, TaskNotes::kNoMoreTasks});
    wait_for_all_copies();
  }

 private:
  // Rows past the tile's last keep stale queries. That is harmless, as rows are independent.
  __device__ static RowNotes describe(const AttentionTask& task, int r) {
    const int last = min(r, task.rows - 1);
    const QueryRow row = task.row(last);
    const KeyRange visible = task.visible_to(last);
    return {r == last ? int32_t(row.token) : -1, int32_t(row.head),
            max(visible.first, task.keys.first), min(visible.end, task.keys.end),
            task.sink_of(last)};
  }

  // Each lane has the notes of one row, from `first` on.
  template <class T>
  __device__ static void copy_rows(const Attention& a, const RowNotes& mine, int first,
                                   int rows_left, Matrix& to) {
    constexpr int kRopeWidth = kWidth == kLatentKeyWidth ? kWidth - kLatentWidth : 0;
    constexpr int kChunks = (kWidth - kRopeWidth) / 8;
    copy_chunks<kChunks>(a.query.row<T>(mine.token, mine.head), first, rows_left, 0, to);
    if constexpr (kRopeWidth > 0) {
      const T* rope = a.query_rope.row<T>(mine.token, mine.head);
      copy_chunks<kRopeWidth / 8>(rope, first, rows_left, kChunks, to);
    }
  }

  // Eight lanes copy a row, so the warp takes four rows at a time.
  template <int kChunks>
  __device__ static void copy_chunks(const void* my_row, int first, int rows_left, int first_chunk,
                                     Matrix& to) {
#pragma unroll
    for (int turn = 0; turn < kWarpSize / 4; ++turn) {
      const int r = 4 * turn + lane() / 8;
      const auto* from =
          reinterpret_cast<const uint4*>(__shfl_sync(~0u, reinterpret_cast<uintptr_t>(my_row), r));
#pragma unroll
      for (int done = 0; done < kChunks; done += 8) {
        copy_async_if(
            r < rows_left,
            to.chunk(first + r, lane() % 8) + (first_chunk + done) / 8 * Matrix::kSliceBytes,
            from + done + lane() % 8);
      }
    }
  }
};

template <int kStepKeys, int kWidth, int kStages>
struct CacheStages {
  using Matrix = SwizzledMatrix<kStepKeys, kWidth>;

  uint32_t missing[kStages];  // a bit for each 16 keys of the task that have no page
  Turns<kStages> turns;

  __device__ void init(int consumer_warps) { turns.init(/*producer_arrivals=*/1, consumer_warps); }

  // Values that the sequence does not see must arrive as zeros, because 0 * NaN is NaN. For keys
  // it is enough to hide their scores.
  template <class T, bool kHasValues>
  __device__ void produce(const AttentionLaunch& call, const PagedHeads& cache,
                          const CUtensorMap& map, int box_keys, Matrix (&stages)[kStages]) {
    // Each lane handles 16 keys. The warp has several lanes for the same keys, which share out the
    // slices.
    constexpr int kChunks = kStepKeys / kChunkKeys;
    const int my_key = lane() % kChunks * kChunkKeys;
    const bool starts_box = my_key % box_keys == 0;
    uint32_t turn = 0;
    const auto for_my_boxes = [&](const AttentionTask& task, const Slot& slot, int page,
                                  auto visit) {
      for (int slice = lane() / kChunks; slice < Matrix::kSlices; slice += kWarpSize / kChunks) {
        visit(slice, int4{slice * kBoxChannels, int(slot.token), task.kv_head, page});
      }
    };
    const auto prefetch_first_step = [&](const AttentionTask& task) {
      const Slot slot = task.slot_of(notes_of<kStepKeys>(task).first_key + my_key);
      if (!starts_box || !slot.exists) return;
      for_my_boxes(task, slot, slot.page, [&](int, int4 corner) { prefetch_box(&map, corner); });
    };
    for_my_tasks(call, prefetch_first_step, [&](const AttentionTask& task) {
      const TaskNotes notes = notes_of<kStepKeys>(task);
      const KeyRange seen = task.visible_to_sequence();
      uint32_t key = notes.first_key + my_key;
      int32_t page = task.page_of(key);
#pragma unroll 1
      for (int step = 0; step < notes.steps; ++step, ++turn, key += kStepKeys) {
        const Slot slot = task.slot_in(page, key);
        page = task.page_of(key + kStepKeys);
        const bool is_wanted = slot.exists && key + box_keys > uint32_t(task.keys.first);
        const bool is_ragged =
            kHasValues && is_wanted && !(seen.holds(key) && seen.holds(key + box_keys - 1));
        const uint32_t pageless =
            lanes_with<kChunks>(!slot.exists && key < uint32_t(task.keys.end));
        const uint32_t ragged = lanes_with<kChunks>(starts_box && is_ragged);

        Matrix& to = stages[turn % kStages];
        Barrier& full = turns.wait_until_empty(turn);
        if (starts_box && !is_ragged) {
          constexpr int kOutside = -1;
          const int source_page = is_wanted ? int(slot.page) : kOutside;
          for_my_boxes(task, slot, source_page, [&](int slice, int4 corner) {
            full.copy_box(to.slices[slice] + my_key * kSwizzledRowBytes, &map, corner);
          });
        }
        for (uint32_t left = ragged; left != 0; left &= left - 1) {
          const int row = (__ffs(left) - 1) * kChunkKeys;
          copy_ragged_box<T>(task, cache, key - my_key + row, box_keys, to, row);
        }
        if (lane() == 0) {
          missing[turn % kStages] = pageless;
          full.arrive_and_expect((kStepKeys - __popc(ragged) * box_keys) * kWidth * sizeof(T));
        }
      }
    });
  }

 private:
  template <int kLanes>
  __device__ static uint32_t lanes_with(bool condition) {
    return __ballot_sync(~0u, condition) & ((1 << kLanes) - 1);
  }

  // A ragged box has keys that the sequence does not see. TMA cannot zero only those, so the warp
  // copies the box itself.
  template <class T>
  __device__ static void copy_ragged_box(const AttentionTask& task, const PagedHeads& cache,
                                         uint32_t first_key, int keys, Matrix& to, int first_row) {
    const KeyRange seen = task.visible_to_sequence();
    const T* from = cache.row<T>(task.slot_of(first_key), task.kv_head);
#pragma unroll 2
    for (uint32_t number = lane(); number < keys * Matrix::kRowChunks; number += kWarpSize) {
      const int k = number / Matrix::kRowChunks, chunk = number % Matrix::kRowChunks;
      copy_async_or_zero(to.chunk(first_row + k, chunk), from + k * cache.token_stride + 8 * chunk,
                         seen.holds(first_key + k));
    }
    wait_for_all_copies();
    fence_async();
    __syncwarp();
  }
};

}  // namespace opyard::nvidia
