// The kernel of the element-wise operators.
//
// An operator supplies a loop over contiguous arrays of whole vectors. Any other stride, and the
// end of a row, go through buffers. So only that small loop is compiled for each function and
// dtype.
#pragma once

#include <algorithm>
#include <numeric>

#include "ops/common/elementwise.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET::elementwise {

constexpr int kTaskElements = 1 << 14;
constexpr int kBufferElements = 512;
// A transposed input has a cache line for each column, and the task's next rows need them again.
constexpr int kTransposedColumns = 128;
// The hardware's prefetcher stops at the end of each page.
constexpr int kPrefetchBytes = 2048;

// `arrays` are the output and then the inputs, and `count` is a multiple of kLanes.
using Loop = void (*)(void* const* arrays, int64_t count);

__attribute__((noinline)) inline void copy_strided(void* to, int64_t to_stride, const void* from,
                                                   int64_t from_stride, int64_t count,
                                                   int64_t item_size) {
  with_bits_type(item_size, [&](auto type) {
    using T = decltype(type);
    T* out = static_cast<T*>(to);
    const T* in = static_cast<const T*>(from);
    if (to_stride == 1 && from_stride == 0) {
      std::fill_n(out, count, T{*in});
    } else {
      for (int64_t i = 0; i < count; ++i) out[i * to_stride] = in[i * from_stride];
    }
  });
}

inline void run_row(const Elementwise& call, Loop loop, int64_t row, int64_t column, int64_t end) {
  alignas(64) char buffers[Elementwise::kMaxTensors][kBufferElements * sizeof(uint64_t)];
  bool is_contiguous = true;
  for (int t = 0; t < call.tensor_count; ++t) is_contiguous &= call.stride(t) == 1;

  while (column < end) {
    int64_t count = end - column;
    if (!is_contiguous) count = lesser(count, kBufferElements);
    const bool is_partial_vector = count < kLanes;
    if (!is_partial_vector) count -= count % kLanes;

    const Elementwise::Offsets offsets = call.offsets(row, column);
    void* places[Elementwise::kMaxTensors] = {};
    void* arrays[Elementwise::kMaxTensors] = {};
    for (int t = 0; t < call.tensor_count; ++t) {
      arrays[t] = places[t] = static_cast<char*>(call.data[t]) + offsets.of[t] * call.item_sizes[t];
      if (call.stride(t) == 1 && !is_partial_vector) continue;
      arrays[t] = buffers[t];
      if (is_partial_vector) memset(buffers[t], 0, kLanes * sizeof(uint64_t));
      if (t > 0) copy_strided(buffers[t], 1, places[t], call.stride(t), count, call.item_sizes[t]);
    }
    loop(arrays, greater(count, kLanes));
    if (arrays[0] != places[0]) {
      copy_strided(places[0], call.stride(0), buffers[0], 1, count, call.item_sizes[0]);
    }
    column += count;
  }
}

// A task is a part of one long row, or several short rows.
inline void run(const Elementwise& call, Loop loop, const Context& context) {
  const int64_t width = call.width();
  const int64_t task_width = lesser(width, call.is_transposed ? kTransposedColumns : kTaskElements);
  const int64_t task_rows = kTaskElements / task_width, tasks_across = ceil_div(width, task_width);
  const int64_t tasks = ceil_div(call.rows, task_rows) * tasks_across;
  parallel_for(threads_for(context, call.rows * width), tasks, [&](int64_t task) {
    const int64_t first_row = task / tasks_across * task_rows;
    const int64_t column = task % tasks_across * task_width;
    for (int64_t row = first_row; row < lesser(first_row + task_rows, call.rows); ++row) {
      run_row(call, loop, row, column, lesser(column + task_width, width));
    }
  });
}

template <class T>
T* prefetching_after(T* at) {
  __builtin_prefetch(reinterpret_cast<const char*>(at) + kPrefetchBytes);
  return at;
}

// `function` takes one vector or two.
template <auto function, class Out, class In = Out>
__attribute__((flatten)) void float_loop(void* const* arrays, int64_t count) {
  Out* out = static_cast<Out*>(arrays[0]);
  const In* input = static_cast<const In*>(arrays[1]);
  [[maybe_unused]] const In* other = static_cast<const In*>(arrays[2]);
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats x = load_whole(prefetching_after(input + i));
    if constexpr (std::is_invocable_v<decltype(function), Floats>) {
      x = function(x);
    } else {
      x = function(x, load_whole(prefetching_after(other + i)));
    }
    store_whole(prefetching_after(out + i), x);
  }
}

// A function's result for every 16-bit input. Looking it up is quicker than computing it.
template <auto function, class T>
struct Table {
  static constexpr int kSize = 1 << 16;

  uint16_t results[kSize];

  Table() {
    std::iota(results, results + kSize, 0);
    void* const arrays[Elementwise::kMaxTensors] = {results, results};
    float_loop<function, T>(arrays, kSize);
  }
};

template <auto function, class T>
void table_loop(void* const* arrays, int64_t count) {
  static const Table<function, T> table;
  auto* out = static_cast<uint16_t*>(arrays[0]);
  const auto* input = static_cast<const uint16_t*>(arrays[1]);
  for (int64_t first = 0; first < count; first += kLanes) {
    prefetching_after(input + first);
    prefetching_after(out + first);
    // Four results are stored at once, since a core has fewer ports for stores than for loads.
#pragma GCC unroll 4
    for (int64_t i = first; i < first + kLanes; i += 4) {
      const auto result = [&](int j) { return uint64_t{table.results[input[i + j]]} << 16 * j; };
      const uint64_t four = result(0) | result(1) | result(2) | result(3);
      memcpy(out + i, &four, sizeof four);
    }
  }
}

// The loop that keeps every bit. Its input may be its output.
inline Loop copying_loop(int64_t item_size) {
  Loop loop = nullptr;
  with_bits_type(item_size, [&](auto type) {
    loop = [](void* const* arrays, int64_t count) {
      memmove(arrays[0], arrays[1], count * sizeof type);
    };
  });
  return loop;
}

template <class Op, Floats (*function)(Floats)>
void unary(const Op& op, const Context& context) {
  Loop loop = nullptr;
  with_float_type(op.out.dtype, [&](auto type) { loop = float_loop<function, decltype(type)>; });
  run({&op.out, &op.input}, loop, context);
}

// The same for a function with an exponential in it.
template <class Op, Floats (*function)(Floats)>
void costly_unary(const Op& op, const Context& context) {
  // A smaller call would spend its gain on bringing the table into the cache.
  constexpr int64_t kLeastForTable = 1 << 17;
  if (op.out.dtype == DType::float32 || op.out.count() < kLeastForTable) {
    return unary<Op, function>(op, context);
  }
  Loop loop = nullptr;
  with_half_type(op.out.dtype, [&](auto type) { loop = table_loop<function, decltype(type)>; });
  run({&op.out, &op.input}, loop, context);
}

template <class Op, Floats (*function)(Floats, Floats)>
void binary(const Op& op, const Context& context) {
  Loop loop = nullptr;
  with_float_type(op.out.dtype, [&](auto type) { loop = float_loop<function, decltype(type)>; });
  run({&op.out, &op.input, &op.other}, loop, context);
}

}  // namespace opyard::OPYARD_TARGET::elementwise
