set(METAX_ARCH "" CACHE STRING "The MetaX GPU to compile for; empty for this machine's")
# macainfo would give the chip's own ISA, such as XCORE1002, which need not be the compiler's name.
opyard_choose_architecture(metax COMMAND "${OPYARD_metax_SDK}/bin/__metaxgpu_arch"
  PATTERN "xcore[0-9]+" DEFAULT xcore1000)
opyard_add_device_library(metax RUNTIME ../simt/generic/runtime.cu LIBRARIES mcruntime
  MATRIX_ON xcore1000
  FLAGS -x maca --offload-arch=${METAX_ARCH} "--maca-path=${OPYARD_metax_SDK}")
