if(OPYARD_CONTRACTS)
  target_sources(opyard_core PRIVATE
    torch/adapter.cpp torch/provider.cpp "${OPYARD_GENERATED}/linked.cpp")
endif()

add_subdirectory(c)

if(WITH_PYTHON)
  opyard_package_folder(pybind11 pybind11)
  find_package(pybind11 CONFIG REQUIRED HINTS "${pybind11}")
  pybind11_add_module(_native NO_EXTRAS pybind/arguments.cpp pybind/module.cpp)
  target_link_libraries(_native PRIVATE opyard_core)
  # pybind11 is slow to compile. A unity build compiles it only once, and -O2 is quicker than -O3.
  set_target_properties(_native PROPERTIES UNITY_BUILD ON)
  target_compile_options(_native PRIVATE $<$<CONFIG:Release>:-O2>)

  # The package can be imported from the build folder too.
  set(package "${OPYARD_GENERATED}/python/opyard")
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  file(CREATE_LINK "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}" "${package}/lib" SYMBOLIC)
  file(CONFIGURE OUTPUT "${package}/_runtime/version.py"
       CONTENT "__version__ = \"@PROJECT_VERSION@\"\n")
  if(SKBUILD)
    install(TARGETS _native DESTINATION .)
    install(DIRECTORY "${package}/" DESTINATION .
            REGEX "/opyard/lib$|\\.so$|__pycache__" EXCLUDE)
  endif()
endif()
