# Runs the generator, which sets OPYARD_PLATFORMS and each platform's kernels.

file(GLOB platform_files CONFIGURE_DEPENDS platforms/*/platform.yaml)
set(switches AUTO_DETECT_DEVICES WITH_TORCH WITH_LINKED OPYARD_PORTABLE)
foreach(file IN LISTS platform_files)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  string(TOUPPER "WITH_${name}" switch)
  list(APPEND switches ${switch})
endforeach()

set(settings)
foreach(switch IN LISTS switches)
  if(${switch})
    list(APPEND settings ${switch}=1)
  elseif(DEFINED ${switch})
    list(APPEND settings ${switch}=0)
  endif()
endforeach()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -B -m generate "${OPYARD_GENERATED}" "${OPYARD_OPS}"
          "${OPYARD_FORMATS}" "${OPYARD_PROVIDER_PATH}" "${OPYARD_PROVIDER_PYTHON}" ${settings}
  WORKING_DIRECTORY "${CMAKE_CURRENT_LIST_DIR}"
  OUTPUT_VARIABLE OPYARD_TABLE ERROR_VARIABLE error RESULT_VARIABLE failed)
if(failed)
  # The leading space stops CMake from wrapping the lines.
  string(REPLACE "\n" "\n " error "${error}")
  message(FATAL_ERROR " ${error}")
endif()
include("${OPYARD_GENERATED}/plan.cmake")

# A new kernel file changes the plan, but an edited one does not.
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS platforms/*)
file(GLOB_RECURSE inputs CONFIGURE_DEPENDS
  cmake/*.py ops/*.py ops/*.yaml platforms/*.yaml bindings/*.py bindings/*.pyi)
cmake_path(ABSOLUTE_PATH OPYARD_OPS OUTPUT_VARIABLE selection)
if(EXISTS "${selection}" AND NOT IS_DIRECTORY "${selection}")
  list(APPEND inputs "${selection}")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs} ${OPYARD_CONTRACTS})
