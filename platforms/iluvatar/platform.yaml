dlpack_device: 2
dlpack_device_is_inferred: true
torch_device: cuda
stream_attribute: cuda_stream
runtime_prefix: cuda
devices: [/dev/iluvatar*]
sdk: {file: bin/clang++, variable: COREX_HOME, prefix: /usr/local/corex}
kernels: [../simt/kernels]
