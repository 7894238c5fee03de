# Compiler settings, and what the build needs from the machine.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # an SDK's libraries are seldom on the loader's path
# Hidden visibility alone lets the standard library's templates out.
set(OPYARD_EXPORTS "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")
set(OPYARD_GENERATED "${PROJECT_BINARY_DIR}/generated")

# The first python3 on PATH is the one whose packages the user installed.
set(Python_FIND_UNVERSIONED_NAMES FIRST)
if(WITH_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

# The folder of an installed package, found without importing it. Empty if there is none.
function(opyard_package_folder result package)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(*u.find_spec('${package}').submodule_search_locations)"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

set(OPYARD_DLPACK_HEADER "" CACHE FILEPATH "dlpack.h 1.3 or newer; empty to take it from a package")
opyard_package_folder(tvm_ffi tvm_ffi)
opyard_package_folder(torch torch)
if(OPYARD_DLPACK_HEADER)
  set(dlpack_header "${OPYARD_DLPACK_HEADER}")
elseif(tvm_ffi)
  set(dlpack_header "${tvm_ffi}/include/dlpack/dlpack.h")
elseif(torch)
  set(dlpack_header "${torch}/include/ATen/dlpack.h")
else()
  message(FATAL_ERROR "dlpack.h was not found. Install apache-tvm-ffi for ${Python_EXECUTABLE}, "
                      "or set OPYARD_DLPACK_HEADER to the file.")
endif()
configure_file("${dlpack_header}" "${PROJECT_BINARY_DIR}/dlpack/opyard/dlpack.h" COPYONLY)

add_library(opyard_headers INTERFACE)
target_include_directories(opyard_headers INTERFACE
  "${PROJECT_SOURCE_DIR}/core" "${OPYARD_GENERATED}/include" "${PROJECT_BINARY_DIR}/dlpack")

add_library(opyard_internal INTERFACE)
target_link_libraries(opyard_internal INTERFACE opyard_headers)
target_include_directories(opyard_internal INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}")
target_compile_options(opyard_internal INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
