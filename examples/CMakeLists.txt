# The C and C++ examples, against an installed Opyard:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build-examples
cmake_minimum_required(VERSION 3.24)
project(opyard_examples LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(opyard 0.2 REQUIRED COMPONENTS cpu int4 quantized_experts rms_norm topk_softmax)
add_executable(rms_norm rms_norm.c)
add_executable(moe_layer moe_layer.cpp)
target_link_libraries(rms_norm PRIVATE opyard::opyard)
target_link_libraries(moe_layer PRIVATE opyard::opyard)
