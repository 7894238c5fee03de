# Each binding holds its own copy of the core, so no internal symbol is exported.
add_library(opyard_core OBJECT
  call.cpp checks.cpp dispatch.cpp layout.cpp loader.cpp overlap.cpp trace.cpp view.cpp
  "${OPYARD_GENERATED}/registry.cpp")
target_link_libraries(opyard_core PUBLIC opyard_internal ${CMAKE_DL_LIBS})
