dlpack_device: 2
torch_device: cuda
stream_attribute: cuda_stream
runtime_prefix: cuda
devices: [/dev/nvidiactl]
sdk: {file: bin/nvcc, variable: CUDA_HOME, prefix: /usr/local/cuda, on_path: true}
kernels: [kernels, ../simt/kernels]
provider_only:
  awq_marlin_repack: vLLM
  gptq_marlin_repack: vLLM
  moe_wna16_marlin_gemm: vLLM
limits:
  quantized_linear:
    requires:
      activations:
        - activations != 'int8'
        - activations != 'fp8' or layout.group_size == 128
  quantized_experts:
    requires:
      activations:
        - activations != 'int8'
        - activations != 'fp8' or (gate_up_layout.group_size == 128 and down_layout.group_size == 128)
