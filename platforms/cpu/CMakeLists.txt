find_package(OpenMP REQUIRED)
add_library(opyard_cpu MODULE runtime.cpp team.cpp)
target_link_libraries(opyard_cpu PRIVATE opyard_internal OpenMP::OpenMP_CXX)

set(kernels ${OPYARD_cpu_KERNELS} "${OPYARD_GENERATED}/cpu_kernels.cpp")
if(OPYARD_cpu_KERNELS MATCHES "/(quantized_experts|quantized_linear|moe_wna16_gemm)\\.")
  set(half_loops gemm/tiles.cpp)
  opyard_add_for_each_format(half_loops cpu gemm/slab.cpp)
endif()
if(OPYARD_cpu_KERNELS MATCHES "/(quantized_experts|quantized_linear)\\.")
  set(int8_loops gemm/int8.cpp)
endif()
if(OPYARD_cpu_KERNELS MATCHES "/(paged_attention|varlen_attention|mla_decode)\\.")
  list(APPEND kernels attention/attention.cpp)
endif()

# Outside the main loops, the rest of GCC's -O3 only makes the build longer.
set_property(SOURCE ${OPYARD_cpu_KERNELS} PROPERTY COMPILE_OPTIONS
  "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O2;-fpeel-loops;-ftree-vectorize>")

# Compiles SOURCES with FLAGS, into a namespace of the level's name. Lower levels must come first:
# of an inline function that several levels share, the linker keeps the first copy.
function(add_level level)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "SOURCES;FLAGS")
  if(NOT _SOURCES)
    return()
  endif()
  add_library(opyard_cpu_${level} OBJECT ${_SOURCES})
  target_link_libraries(opyard_cpu_${level} PRIVATE opyard_internal OpenMP::OpenMP_CXX)
  target_compile_definitions(opyard_cpu_${level} PRIVATE OPYARD_TARGET=${level})
  # Kernels ask for fused multiply-adds by name, so that their results do not depend on inlining.
  target_compile_options(opyard_cpu_${level} PRIVATE -ffp-contract=off ${_FLAGS})
  list(LENGTH _SOURCES count)
  if(count GREATER 2)
    target_precompile_headers(opyard_cpu_${level} PRIVATE <algorithm> parallel.h simd.h)
  endif()
  target_link_libraries(opyard_cpu PRIVATE opyard_cpu_${level})
endfunction()

# runtime.cpp says which kernels and which main loops each level runs.
add_level(portable SOURCES ${kernels} ${half_loops} ${int8_loops})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_level(avx2 SOURCES ${kernels} ${half_loops} ${int8_loops} FLAGS ${avx2})
  add_level(avx_vnni SOURCES ${int8_loops} FLAGS ${avx2} -mavxvnni)
  add_level(avx512 SOURCES ${kernels} ${half_loops} ${int8_loops} FLAGS ${avx512})
  add_level(avx512_vnni SOURCES ${int8_loops} FLAGS ${avx512} -mavx512vnni)
  add_level(avx512_bf16 SOURCES ${half_loops} FLAGS ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_level(dotprod SOURCES ${int8_loops} FLAGS -march=armv8.2-a+dotprod)
  add_level(i8mm SOURCES ${int8_loops} FLAGS -march=armv8.2-a+dotprod+i8mm)
endif()
