/* A program written against release 0.1.0. */
#include "tensors.h"

enum { kTokens = 3, kExperts = 4, kTopK = 2, kHidden = 64, kInner = 32, kGroupSize = 32 };

static bool same_bytes(const DLTensor* a, const DLTensor* b) {
  return !memcmp(a->data, b->data, count_of(a) * a->dtype.bits / 8);
}

/* Packs random weights, and prints whether they unpack as they were. */
static DLTensor* packed_weights(const char* name, int experts, int n, int k, int bit, bool gated) {
  const int groups = k / kGroupSize;
  DLTensor* qweight = randomized(TENSOR(kUint8, experts, n, k * bit / 8), 0);
  DLTensor* scales = randomized(TENSOR(kBFloat16, experts, n, groups), 1.0f / (1 << bit));
  DLTensor* qzeros = randomized(TENSOR(kUint8, experts, n * bit / 8, groups), 0);
  int64_t shape[5] = {0};
  CHECK(opyard_pack_experts_shape(qweight, scales, qzeros, NULL, bit, gated, shape))
  DLTensor* packed = tensor(kBFloat16, shape);
  RUN(opyard_pack_experts, qweight, scales, qzeros, NULL, bit, gated, packed)

  DLTensor* qweight_again = TENSOR(kUint8, experts, n, k * bit / 8);
  DLTensor* scales_again = TENSOR(kBFloat16, experts, n, groups);
  DLTensor* qzeros_again = TENSOR(kUint8, experts, n * bit / 8, groups);
  RUN(opyard_unpack_experts, packed, NULL, bit, gated, qweight_again, scales_again, qzeros_again)
  printf("%s_unpacks %d %d %d\n", name, same_bytes(qweight, qweight_again),
         same_bytes(scales, scales_again), same_bytes(qzeros, qzeros_again));
  return packed;
}

static void run_elementwise(const DLTensor* x) {
  DLTensor* weight = randomized(TENSOR(kBFloat16, kHidden), 2);
  DLTensor* residual = randomized(TENSOR(kBFloat16, kTokens, kHidden), 1);
  DLTensor* out = TENSOR(kBFloat16, kTokens, kHidden);
  CHECK(opyard_rms_norm(x, weight, 0.25, out, NULL))
  print("rms_norm", out);
  RUN(opyard_fused_add_rms_norm, x, residual, weight, 0.25, out, residual)
  print("fused_add_rms_norm", out);
  print("residual", residual);

  DLTensor* activated = TENSOR(kBFloat16, kTokens, kHidden / 2);
  RUN(opyard_silu_and_mul, x, activated)
  print("silu_and_mul", activated);
  DLTensor* routes = randomized(TENSOR(kBFloat16, kTokens, kTopK, kHidden), 1);
  RUN(opyard_moe_sum, routes, NULL, NULL, out)
  print("moe_sum", out);
}

static void run_expert_layer(const DLTensor* x) {
  DLTensor* logits = randomized(TENSOR(kFloat32, kTokens, kExperts), 2);
  DLTensor* bias = randomized(TENSOR(kFloat32, kExperts), 0.25);
  DLTensor* weights = TENSOR(kFloat32, kTokens, kTopK);
  DLTensor* ids = TENSOR(kInt32, kTokens, kTopK);
  DLTensor* places = TENSOR(kInt32, kTokens, kTopK);
  RUN(opyard_topk_sigmoid, logits, bias, NULL, false, 1.5, weights, ids, places)
  print("topk_sigmoid", weights);
  RUN(opyard_grouped_topk, logits, bias, NULL, 2, 1, true, 2.5, weights, ids)
  print("grouped_topk", weights);
  RUN(opyard_topk_softmax, logits, NULL, NULL, true, weights, ids, places)
  print("topk_softmax", weights);
  print("ids", ids);
  print("places", places);

  DLTensor* gate_up = packed_weights("gate_up", kExperts, 2 * kInner, kHidden, 4, true);
  DLTensor* down = packed_weights("down", kExperts, kHidden, kInner, 4, false);
  DLTensor* out = TENSOR(kBFloat16, kTokens, kHidden);
  RUN(opyard_fused_experts, x, gate_up, down, NULL, NULL, weights, ids, NULL, 4, out)
  print("fused_experts", out);

  const opyard_options slot_31 = {.has_slot = true, .slot = 31};
  printf("refusals %d %d %d\n",
         opyard_fused_experts(x, gate_up, down, NULL, NULL, weights, ids, NULL, 4, out, NULL),
         opyard_fused_experts(x, gate_up, down, NULL, NULL, weights, ids, NULL, 4, out, &slot_31),
         opyard_fused_experts(x, gate_up, down, NULL, NULL, weights, ids, NULL, 5, out, NULL));
  const char blamed[] = "fused_experts: ";
  printf("blames_the_operator %d\n", !strncmp(opyard_last_error(), blamed, strlen(blamed)));
}

static void run_dense_layer(const DLTensor* x) {
  const int outputs = 40;
  DLTensor* packed = packed_weights("dense", 1, outputs, kHidden, 8, false);
  DLTensor* bias = randomized(TENSOR(kBFloat16, outputs), 1);
  DLTensor* out = TENSOR(kBFloat16, kTokens, outputs);
  RUN(opyard_wna16_gemm, x, packed, NULL, bias, 8, out)
  print("wna16_gemm", out);
}

int main(void) {
  const DLTensor* x = randomized(TENSOR(kBFloat16, kTokens, kHidden), 1);
  run_elementwise(x);
  run_expert_layer(x);
  run_dense_layer(x);
  return 0;
}
