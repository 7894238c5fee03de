# The C library, its headers, and the files by which CMake and pkg-config find them.

set(include "${CMAKE_CURRENT_BINARY_DIR}/include")
configure_file(version.h.in "${include}/opyard/version.h" @ONLY)

add_library(opyard SHARED catalog.cpp entry.cpp "${OPYARD_GENERATED}/c_api.cpp")
add_library(opyard::opyard ALIAS opyard)
target_include_directories(opyard PUBLIC "$<BUILD_INTERFACE:${include}>")
target_link_libraries(opyard PRIVATE opyard_core PUBLIC $<BUILD_INTERFACE:opyard_headers>)
target_link_options(opyard PRIVATE ${OPYARD_EXPORTS})
# The soname changes only if a symbol goes away or changes. Programs linked against 0.1.0 ask for
# plain libopyard.so, so that link is needed at run time too. A wheel holds a copy in its place.
set_target_properties(opyard PROPERTIES SOVERSION 0)

install(TARGETS opyard EXPORT opyard DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/core/opyard" "${OPYARD_GENERATED}/include/opyard"
                  "${PROJECT_BINARY_DIR}/dlpack/opyard" "${include}/opyard" DESTINATION include)

set(contents_of_platforms "")
foreach(platform IN LISTS OPYARD_PLATFORMS)
  set(contents ${OPYARD_${platform}_C_OPERATORS} ${OPYARD_${platform}_FORMATS})
  string(APPEND contents_of_platforms "  set(contents_of_${platform} \"${contents}\")\n")
endforeach()
configure_file(opyardConfig.cmake.in opyardConfig.cmake @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(opyardConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT opyard NAMESPACE opyard:: FILE opyardTargets.cmake DESTINATION lib/cmake/opyard)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/opyardConfig.cmake"
              "${CMAKE_CURRENT_BINARY_DIR}/opyardConfigVersion.cmake" DESTINATION lib/cmake/opyard)

configure_file(opyard.pc.in opyard.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/opyard.pc" DESTINATION lib/pkgconfig)
