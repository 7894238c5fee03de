# What a platform's CMakeLists.txt uses to build against its vendor's SDK.

# Links the platform's library to the SDK's libraries of these names.
function(opyard_link_sdk platform)
  set(sdk "${OPYARD_${platform}_SDK}")
  foreach(name IN LISTS ARGN)
    unset(library)
    find_library(library ${name} HINTS "${sdk}" PATH_SUFFIXES lib64 lib hip/lib NO_CACHE)
    if(NOT library)
      message(FATAL_ERROR " ${platform} needs lib${name}.so, which is not under ${sdk}; "
                          "set ${OPYARD_${platform}_SDK_VARIABLE} to the SDK's folder")
    endif()
    target_link_libraries(opyard_${platform} PRIVATE "${library}")
  endforeach()
endfunction()

# Sets the variable <PLATFORM>_ARCH, unless the user has. Code that was built for another chip fails
# only at its first launch, so this takes the one match of PATTERN in what COMMAND prints. If there is
# none, it asks for the option where the device is present, and otherwise takes DEFAULT. MEANS is the
# architecture for a command that prints only the names of products.
function(opyard_choose_architecture platform)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PATTERN;MEANS;DEFAULT" COMMAND)
  string(TOUPPER "${platform}_ARCH" option)
  if(NOT "${${option}}" STREQUAL "")
    return()
  endif()
  execute_process(COMMAND ${arg_COMMAND} OUTPUT_VARIABLE printed ERROR_QUIET TIMEOUT 60)
  string(REGEX MATCHALL "${arg_PATTERN}" found "${printed}")
  if(found AND arg_MEANS)
    set(found ${arg_MEANS})
  endif()
  list(REMOVE_DUPLICATES found)
  list(LENGTH found count)
  set(cure "name one with -D${option}=, or for pip with -C cmake.define.${option}=")
  if(count EQUAL 1)
    message(STATUS "${option}: found ${found}")
  elseif(count GREATER 1)
    list(JOIN found " and " found)
    message(FATAL_ERROR " ${platform}: this machine has the architectures ${found}; ${cure}")
  elseif(OPYARD_${platform}_HAS_DEVICE)
    list(JOIN arg_COMMAND " " command)
    message(FATAL_ERROR " ${platform}: `${command}` names no architecture that we know; ${cure}")
  else()
    set(found ${arg_DEFAULT})
    message(STATUS "${option}: there is no device to ask, so building for ${found}")
  endif()
  set(${option} ${found} PARENT_SCOPE)
endfunction()

# Defines opyard_<platform>, with its kernels and RUNTIME built by the vendor's compiler. CMake knows
# none of these compilers, and their drivers choke on the flags that it gives the host's. Every
# source sees the platform's vendor.h first. MATRIX_ON lists the architectures whose matrix
# instruction that file describes.
function(opyard_add_device_library platform)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" RUNTIME "ENVIRONMENT;FLAGS;LIBRARIES;MATRIX_ON")
  string(TOUPPER "${platform}_ARCH" architecture)
  if(OPYARD_MATRIX_INSTRUCTIONS AND "${${architecture}}" IN_LIST arg_MATRIX_ON)
    list(APPEND arg_FLAGS -DOPYARD_MATRIX_INSTRUCTIONS)
  endif()
  set(root "${PROJECT_SOURCE_DIR}")
  file(GLOB_RECURSE headers "${root}/core/*.h" "${root}/ops/*.h" "${root}/platforms/simt/*.h"
       "${OPYARD_GENERATED}/*.h" *.h)
  set(includes "$<TARGET_PROPERTY:opyard_internal,INTERFACE_INCLUDE_DIRECTORIES>")

  add_library(opyard_${platform} MODULE "${OPYARD_GENERATED}/${platform}_kernels.cpp")
  target_compile_definitions(opyard_${platform} PRIVATE OPYARD_TARGET=${platform})
  target_link_libraries(opyard_${platform} PRIVATE opyard_internal)
  opyard_link_sdk(${platform} ${arg_LIBRARIES})
  foreach(source IN LISTS arg_RUNTIME OPYARD_${platform}_KERNELS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM name)
    add_custom_command(
      OUTPUT ${name}.o
      COMMAND "${CMAKE_COMMAND}" -E env ${arg_ENVIRONMENT} "${OPYARD_${platform}_COMPILER}"
              ${arg_FLAGS} -std=c++17 -O3 -fPIC -DOPYARD_VENDOR_COMPILER -DOPYARD_TARGET=${platform}
              "-I${OPYARD_${platform}_SDK}/include" "-I${CMAKE_CURRENT_SOURCE_DIR}"
              "-I$<JOIN:${includes},;-I>" -include vendor.h -c "${source}" -o ${name}.o
      DEPENDS "${source}" ${headers} "${OPYARD_${platform}_COMPILER}"
      COMMENT "Building ${name} for ${platform}"
      VERBATIM COMMAND_EXPAND_LISTS)
    target_sources(opyard_${platform} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  endforeach()
endfunction()
