cmake_minimum_required(VERSION 3.16)
project(convolution LANGUAGES CXX)

add_subdirectory(../../sdk/c tickscope)
add_executable(convolution convolution.cpp)
target_compile_features(convolution PRIVATE cxx_std_17)
target_link_libraries(convolution PRIVATE tickscope::tickscope)
