# What each vendor's SDK looks like from outside, as its public users show it. This is kept apart
# from platforms/ on purpose: the two are checked against each other.
#
#   compiler    its path; it needs all of `flags` and one of `architectures`, and refuses the rest
#   headers     each of the vendor's headers, and the stand-in that it leads to
#   libraries   the first holds `source`; the others are empty
#   defines     for both the library and the kernels
iluvatar:
  compiler: bin/clang++
  flags: [-x ivcore, "--cuda-path={sdk}"]
  architectures:
    --cuda-gpu-arch=ivcore11: [-DWARP_SIZE=64, -DMATRIX_MAD]
    --cuda-gpu-arch=ivcore20: [-DWARP_SIZE=64]
  headers: {cuda_runtime.h: simt_matrix.h, cuda_fp16.h: simt.h}
  libraries: [lib64/libcudart.so]
  source: simt.cpp
  defines: [-DPREFIX=cuda]
metax:
  compiler: mxgpu_llvm/bin/mxcc
  flags: [-x maca, "--maca-path={sdk}"]
  architectures:
    --offload-arch=xcore1000: [-DWARP_SIZE=64, -DMXC_MMA]
  headers: {mcr/mc_runtime.h: simt_matrix.h, common/maca_fp16.h: simt.h}
  libraries: [lib/libmcruntime.so]
  source: simt.cpp
  defines: [-DPREFIX=mc, -DMASK=uint64_t]
moore:
  compiler: bin/mcc
  flags: [-x musa, -mtgpu]
  architectures:
    --cuda-gpu-arch=mp_22: [-DWARP_SIZE=128, -D__MUSA_ARCH__=220]
    --cuda-gpu-arch=mp_31: [-DWARP_SIZE=32, -D__MUSA_ARCH__=310, -DMASK=uint32_t]
  headers:
    musa_runtime.h: simt.h
    musa_fp16.h: simt.h
    musa_bf16.h: simt_wmma.h
    mma.h: simt_wmma.h
  libraries: [lib/libmusart.so]
  source: simt.cpp
  defines: [-DPREFIX=musa]
hygon:
  compiler: bin/hipcc
  flags: [-x hip]
  architectures:
    --offload-arch=gfx906: [-DWARP_SIZE=64]
    --offload-arch=gfx90a: [-DWARP_SIZE=64, -D__gfx90a__]
    --offload-arch=gfx936: [-DWARP_SIZE=64, -D__gfx936__]
    --offload-arch=gfx938: [-DWARP_SIZE=64, -D__gfx938__]
  headers: {hip/hip_runtime.h: simt_matrix.h, hip/hip_fp16.h: simt.h}
  libraries: [hip/lib/libamdhip64.so]
  source: simt.cpp
  defines: [-DPREFIX=hip, -D__HIP_DEVICE_COMPILE__]
cambricon:
  compiler: bin/cncc
  flags: []
  architectures:
    --bang-mlu-arch=mtp_592: []
    --bang-mlu-arch=mtp_613: []
  headers: {bang.h: bang.h, cnrt.h: bang.h}
  libraries: [lib64/libcnrt.so]
  source: bang.cpp
  defines: []
ascend:
  headers: {aclnn/acl_meta.h: aclnn.h}
  libraries:
    - lib64/libopapi_math.so
    - lib64/libopapi_nn.so
    - lib64/libopapi_transformer.so
    - lib64/libascendcl.so
    - lib64/libnnopbase.so
  source: aclnn.cpp
  defines: []
