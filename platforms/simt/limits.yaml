limits:
  quantized_linear: &activations
    requires: {activations: [activations is None]}
  quantized_experts: *activations
