#include "core/layout.h"

#include <cinttypes>

#include "core/registry.h"

namespace opyard {
namespace {

struct Field {
  int shift, bits;

  int64_t put(int64_t value) const { return value << shift; }
  int64_t get(int64_t token) const { return token >> shift & ((int64_t{1} << bits) - 1); }
};

constexpr Field kGroupSize{0, 31}, kFormat{31, 6}, kIsBFloat16{37, 1}, kGated{38, 1},
    kReordered{39, 1}, kSlot{40, 5}, kPlatform{45, 8}, kSignature{53, 11};

// Keeps a small number, such as `bit`, from being mistaken for a token.
constexpr int64_t kOurSignature = 0x2A5;

}  // namespace

int64_t to_token(const Layout& layout) {
  return kGroupSize.put(layout.group_size) | kFormat.put(int(layout.format)) |
         kIsBFloat16.put(layout.dtype == DType::bfloat16) | kGated.put(layout.gated) |
         kReordered.put(layout.reordered) | kSlot.put(layout.slot) |
         kPlatform.put(layout.platform) | kSignature.put(kOurSignature);
}

Layout from_token(const char* name, int64_t token) {
  const size_t format = kFormat.get(token), platform = kPlatform.get(token);
  const int64_t group_size = kGroupSize.get(token);
  if (kSignature.get(token) != kOurSignature || format >= kFormats.size ||
      platform >= kPlatforms.size || group_size == 0 ||
      group_size % kFormats[format].group_multiple != 0) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: %" PRId64 " is not a layout that packing returned", name,
         token);
  }
  return {Format(format),
          group_size,
          kIsBFloat16.get(token) ? DType::bfloat16 : DType::float16,
          kGated.get(token) != 0,
          kReordered.get(token) != 0,
          int(platform),
          int(kSlot.get(token))};
}

}  // namespace opyard
