// The kernel of the element-wise operators. A thread moves 16 bytes of each tensor at a time.
#pragma once

#include "ops/common/elementwise.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET::elementwise {

constexpr int kWidestAccess = 16;  // in bytes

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
template <int kInputs, int kCount, class Out, class In, class Function>
__global__ void map_packs(const Elementwise call, const int64_t packs_across,
                          const Function function) {
  begin_short_kernel();
  for (int64_t at = first_thread(); at < call.rows * packs_across; at += all_threads()) {
    // Neighbouring threads follow the first input's memory.
    int64_t row = 0, pack = at;
    if (call.rows > 1) {
      const int64_t run = call.is_transposed ? call.rows : packs_across;
      const int64_t slow = at / run, fast = at - slow * run;
      row = call.is_transposed ? fast : slow;
      pack = call.is_transposed ? slow : fast;
    }
    const int count = lesser(kCount, call.width() - pack * kCount);
    const Elementwise::Offsets offsets = call.offsets(row, pack * kCount);

    [[maybe_unused]] Pack<In, kCount> inputs[2];
#pragma unroll
    for (int t = 1; t <= kInputs; ++t) {
      const In* from = static_cast<const In*>(call.data[t]) + offsets.of[t];
      inputs[t - 1] = Pack<In, kCount>::load(from, call.stride(t), count);
    }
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
    Out* to = static_cast<Out*>(call.data[0]) + offsets.of[0];
    Pack<Out, kCount>::store(to, call.stride(0), count, results);
  }
}

template <int kInputs, class Out, class In = Out, class Function>
void run(const Elementwise& call, Function function, const Context& context) {
  constexpr int kCount = kWidestAccess / greater(sizeof(Out), sizeof(In));
  const int64_t packs_across = ceil_div(call.width(), kCount);
  const int64_t blocks = blocks_for(ceil_div(call.rows * packs_across, kThreads));
  const auto kernel = map_packs<kInputs, kCount, Out, In, Function>;
  launch(kernel, blocks, kThreads, context, call, packs_across, function);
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
