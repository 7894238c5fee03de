#include "core/checks.h"

#include <algorithm>
#include <cinttypes>
#include <functional>

#include "core/registry.h"
#include "core/view.h"

namespace opyard::check {
namespace {

std::string text(const int64_t* sizes, size_t count) {
  return "[" + join(List<int64_t>{sizes, count}, [](int64_t n) { return std::to_string(n); }) + "]";
}

void expect_shape(const char* name, const Tensor& t, const char* pattern, const int64_t* expected,
                  size_t rank) {
  // With a predicate the few sizes are compared in line, not through memcmp.
  if (std::equal(t.shape, t.shape + t.rank, expected, expected + rank, std::equal_to())) return;
  fail(OPYARD_ARGUMENT_ERROR, "%s: expected shape %s = %s, got %s", name, pattern,
       text(expected, rank).c_str(), text(t.shape, t.rank).c_str());
}

void expect_dense_from(int first, const char* name, const Tensor& t, const char* demand) {
  int64_t dense = 1;
  for (int axis = t.rank - 1; axis >= first; dense *= t.shape[axis--]) {
    if (t.strides[axis] == dense || t.count() == 0) continue;
    fail(OPYARD_ARGUMENT_ERROR, "%s: %s, got strides %s for shape %s", name, demand,
         text(t.strides, t.rank).c_str(), text(t.shape, t.rank).c_str());
  }
}

}  // namespace

void broken_rule(const char* name, const char* demand, std::initializer_list<Named> values) {
  const std::string found = join(values, [](const Named& named) {
    char text[96];
    snprintf(text, sizeof text, "%s = %.15g", named.name, named.value);
    return std::string(text);
  });
  fail(OPYARD_ARGUMENT_ERROR, "%s: %s%s%s", name, demand, found.empty() ? "" : ", got ",
       found.c_str());
}

void dtype(const char* name, const Tensor& t, std::initializer_list<DType> allowed,
           const char* like) {
  if (std::find(allowed.begin(), allowed.end(), t.dtype) != allowed.end()) return;
  const std::string wanted = like ? std::string("that of ") + like + ", " : "one of ";
  fail(OPYARD_ARGUMENT_ERROR, "%s: its dtype is %s but must be %s%s", name,
       name_of(t.dtype).c_str(), like || allowed.size() > 1 ? wanted.c_str() : "",
       join(allowed, name_of).c_str());
}

void rank(const char* name, const Tensor& t, const char* pattern, int least, int most) {
  if (least <= t.rank && t.rank <= most) return;
  fail(OPYARD_ARGUMENT_ERROR, "%s: expected shape %s, got %s", name, pattern,
       text(t.shape, t.rank).c_str());
}

void shape(const char* name, const Tensor& t, const char* pattern, Sizes expected) {
  expect_shape(name, t, pattern, expected.begin(), expected.size());
}

void shape_like(const char* name, const Tensor& t, const char* pattern, const Tensor& like,
                int skipped, Sizes last) {
  int64_t expected[2 * Tensor::kMaxRank];
  int64_t* end = std::copy_n(like.shape, like.rank - skipped, expected);
  expect_shape(name, t, pattern, expected, std::copy(last.begin(), last.end(), end) - expected);
}

void shape_of_count(const char* name, const Tensor& t, const char* pattern, int64_t count,
                    Sizes last) {
  shape_like(name, t, pattern, t, last.size(), last);
  if (t.count(t.rank - last.size()) == count) return;
  fail(OPYARD_ARGUMENT_ERROR,
       "%s: expected shape %s, whose leading axes multiply to %" PRId64 ", got %s", name, pattern,
       count, text(t.shape, t.rank).c_str());
}

void contiguous(const char* name, const Tensor& t) {
  expect_dense_from(0, name, t, "must be contiguous");
}

void contiguous_rows(const char* name, const Tensor& t) {
  expect_dense_from(t.rank - 1, name, t, "its last axis must be contiguous");
}

void aligned(const char* name, const Tensor& t, int64_t bytes) {
  if ((reinterpret_cast<uintptr_t>(t.data) & (bytes - 1)) == 0 || t.count() == 0) return;
  fail(OPYARD_ARGUMENT_ERROR, "%s: its address must be a multiple of %" PRId64 " bytes", name,
       bytes);
}

void aligned_strides(const char* name, const Tensor& t, int64_t bytes) {
  for (int axis = 0; axis < t.rank - 1; ++axis) {
    if (t.shape[axis] <= 1 || t.strides[axis] * t.item_size() % bytes == 0) continue;
    if (t.count() == 0) return;
    fail(OPYARD_ARGUMENT_ERROR,
         "%s: its strides must be multiples of %" PRId64 " bytes, got strides %s for shape %s",
         name, bytes, text(t.strides, t.rank).c_str(), text(t.shape, t.rank).c_str());
  }
}

void integer_range(const char* name, int64_t value) {
  if (INT32_MIN <= value && value <= INT32_MAX) return;
  fail(OPYARD_ARGUMENT_ERROR, "%s: %" PRId64 " does not fit in 32 bits", name, value);
}

void set_shape(Tensor& t, Sizes sizes) {
  t.rank = sizes.size();
  std::copy(sizes.begin(), sizes.end(), t.shape);
  int64_t dense = 1;
  for (int axis = t.rank - 1; axis >= 0; dense *= t.shape[axis--]) t.strides[axis] = dense;
}

void set_leading(Tensor& t, int kept, int64_t count) {
  const int leading = t.rank - kept;
  if (leading == 0) return;
  std::fill_n(t.shape, leading, 1);
  t.shape[leading - 1] = count;
}

}  // namespace opyard::check
