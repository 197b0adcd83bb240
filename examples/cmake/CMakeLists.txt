# export SCABBARD_PATH=$(scabbard path)
# cmake -S . -B build -DSCABBARD_DEVICE=cpu && cmake --build build && ctest --test-dir build
# If nvcc is not installed, put `scabbard build --device cpu` before the first `cmake`.
cmake_minimum_required(VERSION 3.19)
project(heat C CXX CUDA)
include($ENV{SCABBARD_PATH}/scabbard.cmake)
enable_testing()

add_subdirectory(solver)
add_library(output OBJECT output.c)
add_executable(heat main.cpp)
target_link_libraries(heat PRIVATE solver output)

scabbard_instrument_all()
scabbard_add_test(NAME waits COMMAND heat wait)
# This one fails.
scabbard_add_test(NAME forgets COMMAND heat)
