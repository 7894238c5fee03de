// Weight formats, and the identity of packed weights.
#pragma once

#include "core/error.h"
#include "core/tensor.h"

namespace opyard {

enum class Format : int32_t;  // generated/formats.h names its members

using FormatSet = uint64_t;
constexpr FormatSet set_of(Format format) { return FormatSet{1} << static_cast<int>(format); }

template <class... Formats>
struct FormatList {};

// Calls `body` with a value of the format's type. It may throw, so call it before any thread
// starts.
template <class Body>
void with_format(FormatList<>, Format format, Body) {
  fail(OPYARD_UNSUPPORTED_ERROR, "no kernel was built for weight format %d", int(format));
}
template <class First, class... Rest, class Body>
void with_format(FormatList<First, Rest...>, Format format, Body body) {
  if (format == First::kFormat) {
    body(First{});
  } else {
    with_format(FormatList<Rest...>{}, format, body);
  }
}

// All that the bytes of packed weights depend on, apart from their shape. The bytes may be in
// device memory, so callers keep this beside them, as a token that the host can check.
struct Layout {
  Format format;
  int64_t group_size;
  DType dtype;  // of the scales and so of the activations, if the format has half scales
  bool gated;
  bool reordered;
  int platform = 0;  // its place in kPlatforms
  int slot = 0;
};

int64_t to_token(const Layout&);

// Refuses a number that to_token cannot have made. `name` is the argument's.
Layout from_token(const char* name, int64_t token);

}  // namespace opyard
