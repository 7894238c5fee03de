cmake_minimum_required(VERSION 3.24)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(opyard VERSION ${version} LANGUAGES CXX)

# Each platforms/<p>/platform.yaml adds WITH_<P>, which overrides its default and its detection.
option(AUTO_DETECT_DEVICES "Build the platforms whose device and SDK are on this machine" OFF)
option(WITH_PYTHON "Build the Python package" OFF)
option(WITH_TORCH "Add slot 31, the PyTorch references; turns on WITH_PYTHON" OFF)
option(WITH_LINKED "Add slots 16 to 30, the linked providers; turns on WITH_TORCH" OFF)
option(OPYARD_PORTABLE "Use a platform's shared kernels even where it has its own" OFF)
option(OPYARD_MATRIX_INSTRUCTIONS "Let the shared kernels use a chip's matrix instructions" ON)
set(OPYARD_OPS "" CACHE STRING "Operators to build: names, or a JSON file of slots; empty for all")
set(OPYARD_FORMATS "" CACHE STRING "Weight formats to build; empty for all")
set(OPYARD_PROVIDER_PATH "$ENV{OPYARD_PROVIDER_PATH}" CACHE STRING "Folders of further contracts")
set(OPYARD_PROVIDER_PYTHON "$ENV{OPYARD_PROVIDER_PYTHON}" CACHE STRING
    "The Python that has the providers; empty for the one being built for")
if(WITH_LINKED)
  set(WITH_TORCH ON)
endif()
if(WITH_TORCH OR SKBUILD)
  set(WITH_PYTHON ON)
endif()

include(cmake/toolchain.cmake)
include(cmake/generate.cmake)
include(cmake/formats.cmake)
include(cmake/sdk.cmake)

add_subdirectory(core)
add_subdirectory(bindings)
foreach(platform IN LISTS OPYARD_PLATFORMS)
  add_subdirectory(platforms/${platform}) # defines the module opyard_<platform>
  add_dependencies(opyard opyard_${platform})
  target_link_options(opyard_${platform} PRIVATE ${OPYARD_EXPORTS})
  install(TARGETS opyard_${platform} DESTINATION lib)
endforeach()

message(STATUS "Operators, platforms and slots:\n${OPYARD_TABLE}")
