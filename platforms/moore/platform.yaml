dlpack_device: 12
dlpack_device_is_inferred: true
torch_device: musa
stream_attribute: musa_stream
runtime_prefix: musa
devices: [/dev/mtgpu*]
sdk: {file: bin/mcc, variable: MUSA_HOME, prefix: /usr/local/musa}
kernels: [../simt/kernels]
