set(HYGON_ARCH "" CACHE STRING "The Hygon DCU to compile for; empty for this machine's")
opyard_choose_architecture(hygon COMMAND "${OPYARD_hygon_SDK}/bin/rocminfo"
  PATTERN "gfx[0-9][0-9a-f][0-9a-f]+" DEFAULT gfx936)
# Without HIP_PLATFORM, hipcc hands over to any nvcc that it finds.
opyard_add_device_library(hygon RUNTIME ../simt/generic/runtime.cu LIBRARIES amdhip64
  MATRIX_ON gfx90a gfx928 gfx92a gfx936 gfx938
  ENVIRONMENT HIP_PLATFORM=amd FLAGS -x hip --offload-arch=${HYGON_ARCH})
