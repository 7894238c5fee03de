dlpack_device: 10
torch_device: cuda
stream_attribute: cuda_stream
runtime_prefix: hip
devices: [/dev/mkfd]
sdk: {file: bin/hipcc, variable: DTK_ROOT, prefix: /opt/dtk}
kernels: [../simt/kernels]
