// The kernel of the element-wise operators.
#pragma once

#include "ops/common/elementwise.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET::elementwise {

constexpr int kWidestAccess = 16;  // in bytes
// With one load a thread, too few bytes would be in flight to keep the memory busy.
constexpr int kParts = 2;

// Neighbouring elements of a row, which one instruction moves where their alignment allows. They
// are held as words, so that nothing waits for a load until an element is read.
template <class T, int kCount>
struct alignas(kCount * sizeof(T)) Pack {
  uint32_t words[kCount * sizeof(T) / 4];

  struct Elements {
    T of[kCount];
  };

  __device__ static Pack from(const Elements& elements) {
    Pack pack;
    __builtin_memcpy(pack.words, &elements, sizeof elements);
    return pack;
  }

  __device__ Elements elements() const {
    Elements elements;
    __builtin_memcpy(static_cast<void*>(&elements), words, sizeof elements);
    return elements;
  }

  __device__ static bool fits(const T* at, int64_t stride, int count) {
    return stride == 1 && count == kCount && reinterpret_cast<uintptr_t>(at) % sizeof(Pack) == 0;
  }

  __device__ static Pack load(const T* at, int64_t stride, int count) {
    if (fits(at, stride, count)) return *reinterpret_cast<const Pack*>(at);
    Elements some{};
#pragma unroll
    for (int i = 0; i < kCount; ++i, at += stride) {
      if (i < count) some.of[i] = *at;
    }
    return from(some);
  }

  __device__ static void store(T* at, int64_t stride, int count, const Elements& elements) {
    if (fits(at, stride, count)) {
      *reinterpret_cast<Pack*>(at) = from(elements);
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i, at += stride) {
      if (i < count) *at = elements.of[i];
    }
  }
};

// Calls `function` with an element of each of the kInputs inputs.
template <int kInputs, class Out, class In, int kCount, class Function>
__device__ auto map_pack(const Function& function, const Pack<In, kCount> (&inputs)[2]) {
  typename Pack<Out, kCount>::Elements results;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kInputs == 0) {
      results.of[i] = function();
    } else if constexpr (kInputs == 1) {
      results.of[i] = function(inputs[0].elements().of[i]);
    } else {
      results.of[i] = function(inputs[0].elements().of[i], inputs[1].elements().of[i]);
    }
  }
  return results;
}

// A row is cut into kParts of `part_packs` packs, and a thread takes the same pack of each part.
template <int kInputs, int kCount, class Out, class In, class Function>
__global__ void map_rows(const Elementwise call, const int64_t part_packs,
                         const Function function) {
  begin_short_kernel();
  const int64_t part_width = part_packs * kCount;
  for (int64_t at = first_thread(); at < call.rows * part_packs; at += all_threads()) {
    // Neighbouring threads follow the first input's memory.
    int64_t row = 0, column = at * kCount;
    if (call.rows > 1) {
      const int64_t run = call.is_transposed ? call.rows : part_packs;
      const int64_t slow = at / run, fast = at - slow * run;
      row = call.is_transposed ? fast : slow;
      column = (call.is_transposed ? slow : fast) * kCount;
    }
    const Elementwise::Offsets offsets = call.offsets(row, column);
    const auto offset_in = [&](int part, int tensor) {
      return offsets.of[tensor] + part * part_width * call.stride(tensor);
    };
    const auto count_in = [&](int part) {
      return int(clamped(call.width() - column - part * part_width, 0, kCount));
    };

    Pack<In, kCount> inputs[kParts][2] = {};
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int t = 1; t < 1 + kInputs; ++t) {
        const In* from = static_cast<const In*>(call.data[t]) + offset_in(part, t);
        inputs[part][t - 1] = Pack<In, kCount>::load(from, call.stride(t), count_in(part));
      }
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      Out* to = static_cast<Out*>(call.data[0]) + offset_in(part, 0);
      const auto results = map_pack<kInputs, Out>(function, inputs[part]);
      Pack<Out, kCount>::store(to, call.stride(0), count_in(part), results);
    }
  }
}

template <int kInputs, class Out, class In = Out, class Function>
void run(const Elementwise& call, Function function, const Context& context) {
  constexpr int kCount = kWidestAccess / greater(sizeof(Out), sizeof(In));
  const int64_t part_packs = ceil_div(call.width(), kParts * kCount);
  const int64_t blocks = blocks_for(ceil_div(call.rows * part_packs, kThreads));
  const auto kernel = map_rows<kInputs, kCount, Out, In, Function>;
  launch(kernel, blocks, kThreads, context, call, part_packs, function);
}

// Computes `Function::of` in float32, and rounds once.
template <class Function, class Out>
struct InFloat {
  template <class... In>
  __device__ Out operator()(In... inputs) const {
    return from_float<Out>(Function::of(to_float(inputs)...));
  }
};

template <class Op, class Function>
void unary(const Op& op, const Context& context) {
  with_float_type(op.out.dtype, [&](auto type) {
    using T = decltype(type);
    run<1, T>({&op.out, &op.input}, InFloat<Function, T>{}, context);
  });
}

template <class Op, class Function>
void binary(const Op& op, const Context& context) {
  with_float_type(op.out.dtype, [&](auto type) {
    using T = decltype(type);
    run<2, T>({&op.out, &op.input, &op.other}, InFloat<Function, T>{}, context);
  });
}

}  // namespace opyard::OPYARD_TARGET::elementwise
