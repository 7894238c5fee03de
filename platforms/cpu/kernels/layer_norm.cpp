#include "generated/ops/layer_norm.h"

#include "platforms/cpu/rows.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__attribute__((flatten)) void normalize_row(const Row<T> row, const LayerNorm& op) {
  const float mean = row.sum([&](int64_t at) { return row.load_at(at); }) / row.width;
  // The mean of the squares, less the square of the mean, would cancel.
  const float squares = row.sum([&](int64_t at) {
    row.prefetch_at(at);
    const Floats deviation = row.load_at(at) - mean;
    return deviation * deviation;
  });
  const float scale = 1 / std::sqrt(squares / row.width + float(op.eps));

  const T *weight = op.weight.as<T>(), *bias = op.bias.as<T>();
  for (int64_t at = 0; at < row.width; at += kLanes) {
    Floats x = (row.load_at(at) - mean) * scale;
    if (weight) x *= load(weight + at, row.width - at);
    if (bias) x += load(bias + at, row.width - at);
    row.store_at(at, x);
  }
}

void run(const LayerNorm& op, const Context& context) {
  for_each_row(op, context, [&](auto row) { normalize_row(row, op); });
}

}  // namespace

const Kernel layer_norm = kernel_of<LayerNorm, run>();

}  // namespace opyard::OPYARD_TARGET
