# Compiles a platform's main loops once for each weight format, so that formats build in parallel
# and a pruned one costs nothing.

# Appends to the variable `list` one generated file for each of the given files and each format. It
# defines OPYARD_FORMAT as the format's C++ type, and includes the given file.
function(opyard_add_for_each_format list platform)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source FILENAME name)
    foreach(type IN LISTS OPYARD_${platform}_FORMAT_TYPES)
      set(generated "${CMAKE_CURRENT_BINARY_DIR}/${type}/${name}")
      file(CONFIGURE OUTPUT "${generated}"
           CONTENT "#define OPYARD_FORMAT ${type}\n#include \"platforms/${platform}/${source}\"\n")
      list(APPEND ${list} "${generated}")
    endforeach()
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
