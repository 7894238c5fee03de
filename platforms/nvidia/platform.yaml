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
  quantized_linear: &activations
    requires: {activations: [activations is None]}
  quantized_experts: *activations
