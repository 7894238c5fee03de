# The first pattern that matches a file is used. vLLM 0.20.2 has both forms of _C, and keeps these
# operators in the plain one; 0.35.0 has only the stable ones.
vllm_C:
  distribution: vllm
  patterns: [vllm/_C.*so, vllm/_C_stable_libtorch.*so]
vllm_moe_C:
  distribution: vllm
  patterns: [vllm/_moe_C.*so, vllm/_moe_C_stable_libtorch.*so]
# FlashAttention 3, which runs on Hopper alone.
vllm_fa3:
  distribution: vllm
  patterns: [vllm/vllm_flash_attn/_vllm_fa3_C.*so]
