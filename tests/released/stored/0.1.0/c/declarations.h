/* The declarations of release 0.1.0. */
/* clang-format off */
#ifndef OPYARD_BASE_H
#define OPYARD_BASE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "opyard/dlpack.h"
#ifdef __cplusplus
#define OPYARD_API extern "C" __attribute__((visibility("default")))
#else
#define OPYARD_API __attribute__((visibility("default")))
#endif
typedef enum opyard_status {
  OPYARD_OK = 0,
  OPYARD_ARGUMENT_ERROR = 1,
  OPYARD_UNSUPPORTED_ERROR = 2,
  OPYARD_DEVICE_ERROR = 3
} opyard_status;
typedef struct opyard_options {
  void* stream;
  void* workspace;
  size_t workspace_size;
  const char* platform;
  bool has_slot;
  int slot;
} opyard_options;
OPYARD_API const char* opyard_last_error(void);
#endif
#ifndef OPYARD_OPYARD_H
#define OPYARD_OPYARD_H
OPYARD_API opyard_status opyard_awq_marlin_repack(const DLTensor* b_q_weight, int64_t size_k, int64_t size_n, int64_t num_bits, bool is_a_8bit, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_awq_marlin_repack_workspace_size(const DLTensor* b_q_weight, int64_t size_k, int64_t size_n, int64_t num_bits, bool is_a_8bit, const DLTensor* out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_fused_add_rms_norm(const DLTensor* input, const DLTensor* residual, const DLTensor* weight, double eps, const DLTensor* out, const DLTensor* residual_out, const opyard_options* options);
OPYARD_API opyard_status opyard_fused_add_rms_norm_workspace_size(const DLTensor* input, const DLTensor* residual, const DLTensor* weight, double eps, const DLTensor* out, const DLTensor* residual_out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_fused_experts(const DLTensor* input, const DLTensor* gate_up, const DLTensor* down, const DLTensor* gate_up_order, const DLTensor* down_order, const DLTensor* topk_weights, const DLTensor* topk_ids, const DLTensor* expert_map, int64_t bit, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_fused_experts_workspace_size(const DLTensor* input, const DLTensor* gate_up, const DLTensor* down, const DLTensor* gate_up_order, const DLTensor* down_order, const DLTensor* topk_weights, const DLTensor* topk_ids, const DLTensor* expert_map, int64_t bit, const DLTensor* out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_gptq_marlin_repack(const DLTensor* b_q_weight, const DLTensor* perm, int64_t size_k, int64_t size_n, int64_t num_bits, bool is_a_8bit, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_gptq_marlin_repack_workspace_size(const DLTensor* b_q_weight, const DLTensor* perm, int64_t size_k, int64_t size_n, int64_t num_bits, bool is_a_8bit, const DLTensor* out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_grouped_topk(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, int64_t n_group, int64_t topk_group, bool renormalize, double routed_scaling_factor, const DLTensor* topk_weights, const DLTensor* topk_indices, const opyard_options* options);
OPYARD_API opyard_status opyard_grouped_topk_workspace_size(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, int64_t n_group, int64_t topk_group, bool renormalize, double routed_scaling_factor, const DLTensor* topk_weights, const DLTensor* topk_indices, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_moe_align_block_size(const DLTensor* topk_ids, const DLTensor* expert_map, int64_t num_experts, int64_t block_size, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, const opyard_options* options);
OPYARD_API opyard_status opyard_moe_align_block_size_workspace_size(const DLTensor* topk_ids, const DLTensor* expert_map, int64_t num_experts, int64_t block_size, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_moe_sum(const DLTensor* input, const DLTensor* topk_ids, const DLTensor* expert_map, const DLTensor* output, const opyard_options* options);
OPYARD_API opyard_status opyard_moe_sum_workspace_size(const DLTensor* input, const DLTensor* topk_ids, const DLTensor* expert_map, const DLTensor* output, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_moe_wna16_gemm(const DLTensor* input, const DLTensor* b_qweight, const DLTensor* b_scales, const DLTensor* b_qzeros, const DLTensor* topk_weights, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, int64_t top_k, int64_t block_size_m, int64_t block_size_n, int64_t block_size_k, int64_t bit, const DLTensor* output, const opyard_options* options);
OPYARD_API opyard_status opyard_moe_wna16_gemm_workspace_size(const DLTensor* input, const DLTensor* b_qweight, const DLTensor* b_scales, const DLTensor* b_qzeros, const DLTensor* topk_weights, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, int64_t top_k, int64_t block_size_m, int64_t block_size_n, int64_t block_size_k, int64_t bit, const DLTensor* output, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_moe_wna16_marlin_gemm(const DLTensor* input, const DLTensor* b_q_weight, const DLTensor* b_scales, const DLTensor* b_zeros, const DLTensor* topk_weights, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, int64_t top_k, int64_t block_size_m, int64_t bit, const DLTensor* output, const opyard_options* options);
OPYARD_API opyard_status opyard_moe_wna16_marlin_gemm_workspace_size(const DLTensor* input, const DLTensor* b_q_weight, const DLTensor* b_scales, const DLTensor* b_zeros, const DLTensor* topk_weights, const DLTensor* sorted_token_ids, const DLTensor* expert_ids, const DLTensor* num_tokens_post_pad, int64_t top_k, int64_t block_size_m, int64_t bit, const DLTensor* output, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_pack_experts(const DLTensor* qweight, const DLTensor* scales, const DLTensor* qzeros, const DLTensor* order, int64_t bit, bool gated, const DLTensor* packed, const opyard_options* options);
OPYARD_API opyard_status opyard_pack_experts_workspace_size(const DLTensor* qweight, const DLTensor* scales, const DLTensor* qzeros, const DLTensor* order, int64_t bit, bool gated, const DLTensor* packed, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_pack_experts_shape(const DLTensor* qweight, const DLTensor* scales, const DLTensor* qzeros, const DLTensor* order, int64_t bit, bool gated, int64_t* shape);
OPYARD_API opyard_status opyard_rms_norm(const DLTensor* input, const DLTensor* weight, double eps, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_rms_norm_workspace_size(const DLTensor* input, const DLTensor* weight, double eps, const DLTensor* out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_silu_and_mul(const DLTensor* input, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_silu_and_mul_workspace_size(const DLTensor* input, const DLTensor* out, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_topk_sigmoid(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, bool renormalize, double routed_scaling_factor, const DLTensor* topk_weights, const DLTensor* topk_indices, const DLTensor* token_expert_indices, const opyard_options* options);
OPYARD_API opyard_status opyard_topk_sigmoid_workspace_size(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, bool renormalize, double routed_scaling_factor, const DLTensor* topk_weights, const DLTensor* topk_indices, const DLTensor* token_expert_indices, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_topk_softmax(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, bool renormalize, const DLTensor* topk_weights, const DLTensor* topk_indices, const DLTensor* token_expert_indices, const opyard_options* options);
OPYARD_API opyard_status opyard_topk_softmax_workspace_size(const DLTensor* gating_output, const DLTensor* bias, const DLTensor* is_padding, bool renormalize, const DLTensor* topk_weights, const DLTensor* topk_indices, const DLTensor* token_expert_indices, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_unpack_experts(const DLTensor* packed, const DLTensor* order, int64_t bit, bool gated, const DLTensor* qweight, const DLTensor* scales, const DLTensor* qzeros, const opyard_options* options);
OPYARD_API opyard_status opyard_unpack_experts_workspace_size(const DLTensor* packed, const DLTensor* order, int64_t bit, bool gated, const DLTensor* qweight, const DLTensor* scales, const DLTensor* qzeros, const opyard_options* options, size_t* size);
OPYARD_API opyard_status opyard_wna16_gemm(const DLTensor* input, const DLTensor* packed, const DLTensor* order, const DLTensor* bias, int64_t bit, const DLTensor* out, const opyard_options* options);
OPYARD_API opyard_status opyard_wna16_gemm_workspace_size(const DLTensor* input, const DLTensor* packed, const DLTensor* order, const DLTensor* bias, int64_t bit, const DLTensor* out, const opyard_options* options, size_t* size);
#endif
