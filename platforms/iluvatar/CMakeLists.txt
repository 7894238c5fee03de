set(ILUVATAR_ARCH "" CACHE STRING "The Iluvatar GPU to compile for; empty for this machine's")
opyard_choose_architecture(iluvatar COMMAND "${OPYARD_iluvatar_SDK}/bin/ixsmi"
  PATTERN "BI-V150|MR-V100" MEANS ivcore11 DEFAULT ivcore11)
opyard_add_device_library(iluvatar RUNTIME ../simt/generic/runtime.cu LIBRARIES cudart
  MATRIX_ON ivcore11
  FLAGS -x ivcore --cuda-gpu-arch=${ILUVATAR_ARCH} "--cuda-path=${OPYARD_iluvatar_SDK}")
