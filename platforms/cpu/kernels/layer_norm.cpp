#include "generated/ops/layer_norm.h"

#include "platforms/cpu/rows.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__attribute__((flatten)) void normalize_row(const Row<T> row, const LayerNorm& op) {
  const auto element = [&](int64_t at, int64_t count) { return load(row.in + at, count); };
  const float mean = row.sum(element) / row.width;
  // The mean of the squares, less the square of the mean, would cancel.
  const float squares = row.sum([&](int64_t at, int64_t count) {
    const Floats deviation = element(at, count) - mean;
    return deviation * deviation;
  });
  const float scale = 1 / std::sqrt(squares / row.width + float(op.eps));

  const T *weight = op.weight.as<T>(), *bias = op.bias.as<T>();
  for_each_vector(0, row.width, [&](int64_t at, int64_t count) {
    row.prefetch_at(at);
    Floats x = (element(at, count) - mean) * scale;
    if (weight) x *= load(weight + at, count);
    if (bias) x += load(bias + at, count);
    row.store_at(at, x, count);
  });
}

void run(const LayerNorm& op, const Context& context) {
  for_each_row(op, context, [&](auto row) { normalize_row(row, op); });
}

}  // namespace

const Kernel layer_norm = kernel_of<LayerNorm, run>();

}  // namespace opyard::OPYARD_TARGET
