dlpack_device: 10
dlpack_device_is_inferred: true
torch_device: cuda
stream_attribute: cuda_stream
runtime_prefix: hip
devices: [/dev/mkfd]
sdk: {file: bin/hipcc, variable: DTK_ROOT, prefix: /opt/dtk}
kernels: [../simt/kernels]
