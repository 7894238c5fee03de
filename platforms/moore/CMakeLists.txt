set(MOORE_ARCH "" CACHE STRING "The Moore Threads GPU to compile for; empty for this machine's")
opyard_choose_architecture(moore
  COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_LIST_DIR}/architectures.py" "${OPYARD_moore_SDK}"
  PATTERN "mp_[0-9]+" DEFAULT mp_31)
if(NOT MOORE_ARCH MATCHES "^mp_([0-9]+)$" OR CMAKE_MATCH_1 LESS 22)
  message(FATAL_ERROR "MOORE_ARCH: expected mp_22 or newer, got '${MOORE_ARCH}'")
endif()
opyard_add_device_library(moore RUNTIME ../simt/generic/runtime.cu LIBRARIES musart
  MATRIX_ON mp_31
  FLAGS -x musa -mtgpu --cuda-gpu-arch=${MOORE_ARCH} -DOPYARD_MOORE_ARCH=${CMAKE_MATCH_1})
