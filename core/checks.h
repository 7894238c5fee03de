// The functions that the generated checks call. Each one's error names the argument.
#pragma once

#include <cmath>
#include <initializer_list>

#include "core/error.h"
#include "core/tensor.h"

namespace opyard::check {

using Sizes = std::initializer_list<int64_t>;

struct Named {
  const char* name;
  double value;
};

[[noreturn]] void broken_rule(const char* name, const char* demand, std::initializer_list<Named>);

// `like` names the argument that `allowed` was taken from, if any.
void dtype(const char* name, const Tensor&, std::initializer_list<DType> allowed,
           const char* like = nullptr);

// `pattern` is the shape as op.yaml spells it.
void rank(const char* name, const Tensor&, const char* pattern, int least, int most);
void shape(const char* name, const Tensor&, const char* pattern, Sizes expected);
// The axes before `last` are those of `like`, less its last `skipped`.
void shape_like(const char* name, const Tensor&, const char* pattern, const Tensor& like,
                int skipped, Sizes last);
// The axes before `last` multiply to `count`.
void shape_of_count(const char* name, const Tensor&, const char* pattern, int64_t count,
                    Sizes last);

void contiguous(const char* name, const Tensor&);
void contiguous_rows(const char* name, const Tensor&);
void aligned(const char* name, const Tensor&, int64_t bytes);
void aligned_strides(const char* name, const Tensor&, int64_t bytes);

void integer_range(const char* name, int64_t value);

inline int64_t divisor(const char* text, int64_t value) {
  if (value == 0) fail(OPYARD_ARGUMENT_ERROR, "%s: is 0, but a rule divides by it", text);
  return value;
}

// Also gives it contiguous strides.
void set_shape(Tensor&, Sizes);

// Makes the axes before the last `kept` multiply to `count`.
void set_leading(Tensor&, int kept, int64_t count);

}  // namespace opyard::check
