find_package(OpenMP REQUIRED)
add_library(opyard_cpu MODULE runtime.cpp)
target_link_libraries(opyard_cpu PRIVATE opyard_internal OpenMP::OpenMP_CXX)

set(sources ${OPYARD_cpu_KERNELS} "${OPYARD_GENERATED}/cpu_kernels.cpp")
if(OPYARD_cpu_KERNELS MATCHES "/(quantized_experts|quantized_linear|moe_wna16_gemm)\\.")
  list(APPEND sources gemm/tiles.cpp)
  opyard_add_for_each_format(sources cpu gemm/slab.cpp)
endif()
if(OPYARD_cpu_KERNELS MATCHES "/(paged_attention|varlen_attention|mla_decode)\\.")
  list(APPEND sources attention/attention.cpp)
endif()

# The kernels are compiled once for each level, into a namespace of its name. Lower levels must come
# first: of an inline function that several levels share, the linker keeps the first copy.
function(add_level level)
  add_library(opyard_cpu_${level} OBJECT ${sources})
  target_link_libraries(opyard_cpu_${level} PRIVATE opyard_internal OpenMP::OpenMP_CXX)
  target_compile_definitions(opyard_cpu_${level} PRIVATE OPYARD_TARGET=${level})
  # Kernels ask for fused multiply-adds by name, so that their results do not depend on inlining.
  target_compile_options(opyard_cpu_${level} PRIVATE -ffp-contract=off ${ARGN})
  target_precompile_headers(opyard_cpu_${level} PRIVATE simd.h)
  target_link_libraries(opyard_cpu PRIVATE opyard_cpu_${level})
endfunction()

add_level(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_level(avx2 ${avx2})
  add_level(avx512 ${avx512})
  add_level(avx512_bf16 ${avx512} -mavx512bf16)
endif()
