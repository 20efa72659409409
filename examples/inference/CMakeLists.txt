cmake_minimum_required(VERSION 3.16)
project(inference LANGUAGES CXX)

# These two lines stand in place of add_subdirectory(tracy). All else is as it is for Tracy.
set(TICKSCOPE_AS_TRACY ON)
add_subdirectory(../../sdk/c tickscope)

find_package(Threads REQUIRED)
add_executable(inference inference.cpp)
target_compile_features(inference PRIVATE cxx_std_17)
target_link_libraries(inference PRIVATE Tracy::TracyClient Threads::Threads)
