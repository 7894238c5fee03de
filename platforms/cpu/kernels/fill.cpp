#include "generated/ops/fill.h"

#include "ops/fill/bits.h"
#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A call's bytes are copied from one run of this length, which stays in the cache.
constexpr int kPatternBytes = 32 << 10;

void fill_contiguous(const Elementwise& call, uint64_t bits, const Context& context) {
  const int64_t item_size = call.item_sizes[0], bytes = call.width() * item_size;
  alignas(64) char pattern[kPatternBytes];
  elementwise::copy_strided(pattern, 1, &bits, 0, lesser(bytes, kPatternBytes) / item_size,
                            item_size);
  parallel_for(threads_for(context, call.width()), ceil_div(bytes, kPatternBytes),
               [&](int64_t task) {
                 const int64_t first = task * kPatternBytes;
                 memcpy(static_cast<char*>(call.data[0]) + first, pattern,
                        lesser(kPatternBytes, bytes - first));
               });
}

// A copy from one element, which is broadcast.
void run(const Fill& op, const Context& context) {
  const uint64_t bits = bits_to_fill(op.value, op.out.dtype);
  alignas(uint64_t) char element[sizeof bits];
  memcpy(element, &bits, sizeof bits);  // the low bytes come first
  Tensor source = op.out;
  source.data = element;
  std::fill_n(source.strides, source.rank, 0);
  const Elementwise call{&op.out, &source};
  if (call.rows == 1 && call.stride(0) == 1) return fill_contiguous(call, bits, context);
  elementwise::run(call, elementwise::copying_loop(op.out.item_size()), context);
}

}  // namespace

const Kernel fill = kernel_of<Fill, run>();

}  // namespace opyard::OPYARD_TARGET
