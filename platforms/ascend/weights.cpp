#include "platforms/ascend/weights.h"

#include <aclnnop/aclnn_bitwise_xor_scalar.h>
#include <aclnnop/aclnn_grouped_matmul_v4.h>

#include "generated/decoders/ascend.h"

namespace opyard::ascend {
namespace {

constexpr int kNibbleValues = 16;

// Makes room for a pair of nibbles after the axis.
Shape with_pairs(Shape shape, int axis, int64_t size_of_pair) {
  shape.insert(shape.begin() + axis + 1, size_of_pair);
  return shape;
}

// Each number twice, once for each nibble of the byte that it multiplies.
Array for_both_nibbles(const Array& rows, const Nibbles& nibbles, DType dtype) {
  const Array factors = full(*rows.launcher, rows.dtype, {2}, nibbles.low);
  factors.narrow(0, 1, 1).fill(nibbles.high);
  const Array pairs = rows.view(with_pairs(rows.sizes(), 1, 1)) * factors;
  return (dtype == pairs.dtype ? pairs : pairs.to(dtype)).view({rows.shape[0], 2 * rows.shape[1]});
}

}  // namespace

Weights::Weights(const Array& packed, Format format, int64_t group_size, DType scales_dtype)
    : bits(bits_of(format)), codes(packed), scales(packed), zeros(packed) {
  with_format(AscendFormats{}, format,
              [&](auto type) { nibbles = Decoder<decltype(type)>::kNibbles; });
  const int64_t E = packed.shape[0], N = packed.shape[1] * kPanelWidth, G = packed.shape[2];
  const Array bytes = packed.view({packed.count()}).view_as(DType::uint8);
  codes = bytes.view({E, N, G * group_size * bits / 8});
  scales = bytes.narrow(0, codes.count(), 2 * E * G * N).view_as(scales_dtype).view({E, G, N});
  zeros = bytes.narrow(0, codes.count() + 2 * scales.count(), E * N * G).view({E, N, G});
}

// It works on int32. aclnn would widen bytes to that, in a workspace eight times their size.
void flip_nibbles(const Array& from, const Array& to) {
  constexpr int32_t kTopBits = int32_t(0x8888'8888);
  const auto words = [](const Array& bytes) {
    return bytes.view({bytes.count()}).view_as(DType::int32);
  };
  to.launcher->call(OPYARD_ACLNN(BitwiseXorScalar), words(from), to.launcher->scalar(kTopBits),
                    words(to));
}

Array bytes_to_codes(const Array& bytes, int bits, int axis) {
  if (bits == 8) return bytes.to(DType::int32);
  const Array both = bytes.to(DType::int32).view(with_pairs(bytes.sizes(), axis, 1));
  const Array high = both.floor_divide(kNibbleValues);
  const Array pairs = scratch(*bytes.launcher, DType::int32, with_pairs(bytes.sizes(), axis, 2));
  pairs.narrow(axis + 1, 0, 1).assign(both - high * kNibbleValues);
  pairs.narrow(axis + 1, 1, 1).assign(high);
  Shape shape = bytes.sizes();
  shape[axis] *= 2;
  return pairs.view(shape);
}

Array codes_to_bytes(const Array& codes, int bits, int axis) {
  if (bits == 8) return codes.to(DType::uint8);
  Shape shape = codes.sizes();
  shape[axis] /= 2;
  const Array pairs = codes.reshape(with_pairs(shape, axis, 2));
  const Array both = pairs.narrow(axis + 1, 1, 1) * kNibbleValues + pairs.narrow(axis + 1, 0, 1);
  return both.to(DType::uint8).view(shape);
}

Array grouped_matmul(const Array& rows, const Array& flipped_bytes, const Array& scales,
                     const Array& counts) {
  constexpr int kOneOutput = 3, kGroupRows = 0, kListOfCounts = 1, kNoActivation = 0;
  Launcher& launcher = *rows.launcher;
  const Array products = scratch(launcher, rows.dtype, {rows.shape[0], scales.shape[2]});
  const Launcher::Scope scope(launcher);
  const Array weights = flipped_bytes.view_as(kInt4).transpose();
  const Array offsets = zeros(launcher, scales.dtype, scales.sizes());  // it requires them
  // The null arguments are for a bias, for quantised activations and for a fused activation.
  launcher.call(OPYARD_ACLNN(GroupedMatmulV4), launcher.list_of(rows), launcher.list_of(weights),
                nullptr, nullptr, nullptr, launcher.list_of(scales), launcher.list_of(offsets),
                nullptr, counts, nullptr, nullptr, nullptr, kOneOutput, kGroupRows, kListOfCounts,
                kNoActivation, launcher.list_of(products), nullptr, nullptr);
  return products;
}

Array project(const Array& rows, const Weights& weights, const Array& counts) {
  Launcher& launcher = *rows.launcher;
  const int64_t R = rows.shape[0], K = rows.shape[1], G = weights.scales.shape[1];
  const Array result = scratch(launcher, DType::float32, {R, weights.scales.shape[2]});
  const Launcher::Scope scope(launcher);

  const Nibbles& nibbles = weights.nibbles;
  const Array inputs = weights.bits == 8 ? for_both_nibbles(rows, nibbles, rows.dtype) : rows;
  result.assign(grouped_matmul(inputs, weights.codes, weights.scales, counts));

  const Array sums = rows.view({R, G, K / G}).sum(2, DType::float32).view({R, G});
  const Array for_zeros = for_both_nibbles(sums, nibbles, rows.dtype);
  result -= grouped_matmul(for_zeros, weights.zeros, weights.scales, counts).to_float();
  if (nibbles.whole != 1) result *= nibbles.whole;
  return result;
}

}  // namespace opyard::ascend
