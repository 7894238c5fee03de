/* A program written against release 0.2.0, with some of the operators that it added. */
#include "tensors.h"

enum { kTokens = 3, kHidden = 64, kGroupSize = 32, kHeads = 2, kHeadSize = 16, kPageSize = 16 };
static const DLDataType kInt64 = {kDLInt, 64, 1};

static DLTensor* holding(DLTensor* tensor, const void* values) {
  memcpy(tensor->data, values, count_of(tensor) * tensor->dtype.bits / 8);
  return tensor;
}

static void ask_what_was_built(void) {
  uint32_t slots;
  CHECK(opyard_slots("paged_attention", "cpu", &slots))
  bool has_mxfp4 = false;
  for (size_t at = 0; opyard_format_name(at); ++at) {
    has_mxfp4 |= !strcmp(opyard_format_name(at), "mxfp4");
  }
  printf("built %d %d\n", slots & 1, has_mxfp4);
}

static void run_basic_operators(const DLTensor* x) {
  DLTensor* weight = randomized(TENSOR(kBFloat16, kHidden), 2);
  DLTensor* bias = randomized(TENSOR(kBFloat16, kHidden), 1);
  DLTensor* normed = TENSOR(kBFloat16, kTokens, kHidden);
  RUN(opyard_layer_norm, x, normed, weight, bias, 0.25)
  print("layer_norm", normed);

  const int columns = 8;
  DLTensor* b = randomized(TENSOR(kBFloat16, kHidden, columns), 1);
  DLTensor* c = randomized(TENSOR(kBFloat16, kTokens, columns), 1);
  DLTensor* product = TENSOR(kBFloat16, kTokens, columns);
  RUN(opyard_gemm, x, b, product, c, 0.5, 2.0)
  print("gemm", product);
}

static void run_dense_layer(const DLTensor* x) {
  const int outputs = 24, groups = kHidden / kGroupSize;
  DLTensor* weight = randomized(TENSOR(kBFloat16, 1, outputs, kHidden), 1);
  DLTensor* qweight = TENSOR(kUint8, 1, outputs, kHidden / 2);
  DLTensor* scales = TENSOR(kBFloat16, 1, outputs, groups);
  DLTensor* qzeros = TENSOR(kUint8, 1, outputs / 2, groups);
  RUN(opyard_quantize_weights, weight, qweight, scales, 4, kGroupSize, qzeros)

  int64_t shape[5] = {0}, layout;
  CHECK(opyard_pack_weights_shape(qweight, scales, qzeros, NULL, NULL, NULL, NULL, "int4", false,
                                  shape))
  DLTensor* packed = tensor(kUint8, shape);
  opyard_options options = {0};
  CHECK(opyard_pack_weights_workspace_size(qweight, scales, packed, qzeros, NULL, NULL, NULL, NULL,
                                           "int4", false, &options, &options.workspace_size))
  options.workspace = malloc(options.workspace_size);
  CHECK(opyard_pack_weights(qweight, scales, packed, qzeros, NULL, NULL, NULL, NULL, "int4", false,
                            &options, &layout))
  free(options.workspace);

  DLTensor* bias = randomized(TENSOR(kBFloat16, outputs), 1);
  DLTensor* out = TENSOR(kBFloat16, kTokens, outputs);
  RUN(opyard_quantized_linear, x, packed, out, NULL, bias, layout, NULL)
  print("quantized_linear", out);
  RUN(opyard_quantized_linear_v2, x, packed, out, NULL, bias, layout, "int8", true)
  print("quantized_linear_v2", out);
}

/* One prompt, in the second page of the cache. */
static void run_attention(const DLTensor* positions) {
  DLTensor* query = randomized(TENSOR(kBFloat16, kTokens, kHeads, kHeadSize), 2);
  DLTensor* key = randomized(TENSOR(kBFloat16, kTokens, 1, kHeadSize), 2);
  DLTensor* value = randomized(TENSOR(kBFloat16, kTokens, 1, kHeadSize), 1);
  DLTensor* cos_sin = randomized(TENSOR(kFloat32, kTokens, kHeadSize), 1);
  RUN(opyard_rotary_embedding, positions, cos_sin, query, key, true)
  print("rotary_embedding", query);

  DLTensor* keys = TENSOR(kBFloat16, 2, kPageSize, 1, kHeadSize);
  DLTensor* values = TENSOR(kBFloat16, 2, kPageSize, 1, kHeadSize);
  const int64_t slots[] = {kPageSize, kPageSize + 1, kPageSize + 2};
  DLTensor* slot_mapping = holding(TENSOR(kInt64, kTokens), slots);
  RUN(opyard_reshape_and_cache_flash, key, value, slot_mapping, keys, values)

  DLTensor* table = holding(TENSOR(kInt32, 1, 1), (int32_t[]){1});
  DLTensor* starts = holding(TENSOR(kInt32, 2), (int32_t[]){0, kTokens});
  DLTensor* lengths = holding(TENSOR(kInt32, 1), (int32_t[]){kTokens});
  DLTensor* out = TENSOR(kBFloat16, kTokens, kHeads, kHeadSize);
  const double scale = 0.5;
  const int window = 2;
  RUN(opyard_paged_attention, query, keys, values, table, starts, lengths, out, NULL, &scale, true,
      window, 0.0, NULL)
  print("paged_attention", out);
}

/* A seed must go on giving the same tokens. */
static void run_sampling(const DLTensor* logits, const DLTensor* positions) {
  DLTensor* temperature = holding(TENSOR(kFloat32, kTokens), (float[]){0, 1, 2});
  DLTensor* seeds = holding(TENSOR(kInt64, kTokens), (int64_t[]){5, 6, 7});
  DLTensor* out = TENSOR(kInt64, kTokens);
  RUN(opyard_sample, logits, temperature, seeds, positions, out, NULL, NULL, NULL)
  const int64_t* tokens = out->data;
  printf("sample %d %d %d\n", (int)tokens[0], (int)tokens[1], (int)tokens[2]);
}

int main(void) {
  const DLTensor* x = randomized(TENSOR(kBFloat16, kTokens, kHidden), 1);
  const DLTensor* positions = holding(TENSOR(kInt64, kTokens), (int64_t[]){0, 1, 2});
  ask_what_was_built();
  run_basic_operators(x);
  run_dense_layer(x);
  run_attention(positions);
  run_sampling(x, positions);
  return 0;
}
