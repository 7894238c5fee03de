// A mixture-of-experts layer from C++: pack the weights once, then route and run.
#include <cstdio>
#include <cstring>
#include <opyard/opyard.hpp>
#include <utility>
#include <vector>

constexpr DLDataType kUint8{kDLUInt, 8, 1}, kInt32{kDLInt, 32, 1};
constexpr DLDataType kBFloat16{kDLBfloat, 16, 1}, kFloat32{kDLFloat, 32, 1};
constexpr uint16_t kOne = 0x3F80;  // in bfloat16

template <class T>
struct Array {
  DLDataType dtype;
  std::vector<int64_t> shape;
  std::vector<T> values;

  Array(DLDataType dtype, std::vector<int64_t> shape, T fill = {}) : dtype(dtype), shape(shape) {
    size_t count = 1;
    for (const int64_t size : shape) count *= size;
    values.assign(count, fill);
  }
  operator DLTensor() {
    return {values.data(), {kDLCPU, 0}, int(shape.size()), dtype, shape.data(), nullptr, 0};
  }
};

// Packed bytes, and the number that says how they were packed.
struct Packed {
  Array<uint8_t> bytes;
  int64_t layout;
};

// Every weight is (9 - 8) * 1: code 9, the middle zero point and a scale of 1, in groups of 32.
Packed packed_ones(int64_t experts, int64_t n, int64_t k, bool gated) {
  Array<uint8_t> qweight(kUint8, {experts, n, k / 2}, 0x99);
  Array<uint16_t> scales(kBFloat16, {experts, n, k / 32}, kOne);
  const DLTensor *qzeros = nullptr, *order = nullptr;
  // Only other formats have these.
  const DLTensor *minimums = nullptr, *subscales = nullptr, *subminimums = nullptr;
  std::vector<int64_t> shape(4);
  opyard::pack_weights_shape(qweight, scales, qzeros, minimums, subscales, subminimums, order,
                             "int4", gated, shape.data());
  Array<uint8_t> bytes(kUint8, shape);
  const int64_t layout = opyard::pack_weights(qweight, scales, bytes, qzeros, minimums, subscales,
                                              subminimums, order, "int4", gated);
  return {std::move(bytes), layout};
}

int main() try {
  const int64_t tokens = 3, experts = 4, top_k = 2, hidden = 32, inner = 64;
  Packed gate_up = packed_ones(experts, 2 * inner, hidden, /*gated=*/true);
  Packed down = packed_ones(experts, hidden, inner, /*gated=*/false);

  Array<float> logits(kFloat32, {tokens, experts}), routing_weights(kFloat32, {tokens, top_k});
  Array<int32_t> ids(kInt32, {tokens, top_k}), unused_indices(kInt32, {tokens, top_k});
  opyard::topk_softmax(logits, /*bias=*/nullptr, /*is_padding=*/nullptr, /*renormalize=*/true,
                       routing_weights, ids, unused_indices);

  // An engine asks once, with its largest batch, and keeps the workspace.
  Array<uint16_t> x(kBFloat16, {tokens, hidden}, kOne), y(kBFloat16, {tokens, hidden});
  const DLTensor *gate_up_order = nullptr, *down_order = nullptr, *expert_map = nullptr;
  const DLTensor *gate_up_bias = nullptr, *down_bias = nullptr;
  const double alpha = 0, limit = 0;        // only "swigluoai" reads these
  const char* const activations = nullptr;  // they are not rounded
  std::vector<char> workspace(opyard::quantized_experts_max_workspace_size(
      x, gate_up.bytes, down.bytes, routing_weights, ids, y, gate_up_order, down_order, expert_map,
      gate_up_bias, down_bias, gate_up.layout, down.layout, "silu", alpha, limit, activations));
  opyard::Options options{};
  options.workspace = workspace.data();
  options.workspace_size = workspace.size();
  opyard::quantized_experts(x, gate_up.bytes, down.bytes, routing_weights, ids, y, gate_up_order,
                            down_order, expert_map, gate_up_bias, down_bias, gate_up.layout,
                            down.layout, "silu", alpha, limit, activations, options);

  const uint32_t bits = uint32_t{y.values[0]} << 16;
  float first;
  memcpy(&first, &bits, sizeof first);
  printf("%g\n", first);  // 64 * silu(32) * 32
  return 0;
} catch (const opyard::Error& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
