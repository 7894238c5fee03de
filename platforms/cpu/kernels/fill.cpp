#include "generated/ops/fill.h"

#include "ops/fill/bits.h"
#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Each task copies this many bytes of the repeated element, which stay in the cache.
constexpr int kPatternBytes = 32 << 10;

void fill_contiguous(const Elementwise& call, const Context& context) {
  char* const out = static_cast<char*>(call.data[0]);
  const int64_t item_size = call.item_sizes[0], bytes = call.width() * item_size;
  const int64_t pattern_items = lesser(bytes, kPatternBytes) / item_size;
  alignas(64) char pattern[kPatternBytes];
  elementwise::copy_strided(pattern, 1, call.data[1], 0, pattern_items, item_size);
  const int64_t tasks = ceil_div(bytes, kPatternBytes);
  parallel_for(threads_for(context, call.width()), tasks, [&](int64_t task) {
    const int64_t first = task * kPatternBytes;
    memcpy(out + first, pattern, lesser(kPatternBytes, bytes - first));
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
  if (call.rows == 1 && call.stride(0) == 1) return fill_contiguous(call, context);
  elementwise::run(call, elementwise::copying_loop(op.out.item_size()), context);
}

}  // namespace

const Kernel fill = kernel_of<Fill, run>();

}  // namespace opyard::OPYARD_TARGET
