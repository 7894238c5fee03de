dlpack_device: 1
torch_device: cpu
default: true
kernels: [kernels]
limits:
  quantized_linear: &activations
    requires: {activations: [activations != 'fp8']}
  quantized_experts: *activations
