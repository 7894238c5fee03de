dlpack_device: 2
dlpack_device_is_inferred: true
torch_device: cuda
stream_attribute: cuda_stream
runtime_prefix: mc
devices: [/dev/mxcd]
sdk: {file: mxgpu_llvm/bin/mxcc, variable: MACA_PATH, prefix: /opt/maca}
kernels: [../simt/kernels]
