if(NOT DEFINED CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER "${OPYARD_nvidia_COMPILER}")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "GPUs to compile for")
endif()
enable_language(CUDA)

function(add_cuda_library name)
  add_library(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE OPYARD_TARGET=nvidia
    "$<$<COMPILE_LANGUAGE:CUDA>:OPYARD_HOST_DEVICE=__host__ __device__>")
  target_link_libraries(${name} PRIVATE opyard_internal)
endfunction()

add_cuda_library(opyard_nvidia MODULE
  runtime.cu ${OPYARD_nvidia_KERNELS} "${OPYARD_GENERATED}/nvidia_kernels.cpp")
# The CUDA runtime is linked statically, and stays apart from the host program's own.
target_link_options(opyard_nvidia PRIVATE LINKER:--exclude-libs,ALL)

if(NOT OPYARD_PORTABLE AND OPYARD_nvidia_KERNELS MATCHES "/quantized_(experts|linear)\\.")
  set(sources gemm/projection.cu)
  opyard_add_for_each_format(sources nvidia gemm/tiled.cu)
  target_sources(opyard_nvidia PRIVATE ${sources})
  # These run on this one architecture alone.
  opyard_add_for_each_format(hopper_sources nvidia gemm/streamed.cu gemm/wgmma.cu)
  add_cuda_library(opyard_nvidia_hopper OBJECT ${hopper_sources})
  set_target_properties(opyard_nvidia_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_link_libraries(opyard_nvidia PRIVATE opyard_nvidia_hopper)
endif()
if(NOT OPYARD_PORTABLE AND OPYARD_nvidia_KERNELS MATCHES "/((paged|varlen)_attention|mla_decode)\\.")
  target_sources(opyard_nvidia PRIVATE attention/attention.cu)
endif()
if(NOT OPYARD_PORTABLE AND OPYARD_nvidia_KERNELS MATCHES "/(batched_)?linear\\.")
  target_sources(opyard_nvidia PRIVATE dense/dense.cu)
endif()
