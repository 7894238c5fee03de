# There is no architecture to choose: aclnn holds its kernels for every chip.
add_library(opyard_ascend MODULE
  aclnn.cpp array.cpp cache.cpp runtime.cpp weights.cpp
  ${OPYARD_ascend_KERNELS} "${OPYARD_GENERATED}/ascend_kernels.cpp")
target_compile_definitions(opyard_ascend PRIVATE OPYARD_TARGET=ascend)
target_include_directories(opyard_ascend SYSTEM PRIVATE "${OPYARD_ascend_SDK}/include")
target_link_libraries(opyard_ascend PRIVATE opyard_internal)
opyard_link_sdk(ascend ascendcl nnopbase)
# CANN has split libopapi into a library for each family of operators, and forbids mixing the two.
if(EXISTS "${OPYARD_ascend_SDK}/lib64/libopapi_math.so")
  opyard_link_sdk(ascend opapi_math opapi_nn opapi_transformer)
else()
  opyard_link_sdk(ascend opapi)
endif()
