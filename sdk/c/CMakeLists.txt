# add_subdirectory() this folder, and link tickscope::tickscope.
cmake_minimum_required(VERSION 3.16)
project(tickscope LANGUAGES C)

option(TICKSCOPE_ENABLE "Record with tickscope. This builds its core with cargo." OFF)

add_library(tickscope INTERFACE)
add_library(tickscope::tickscope ALIAS tickscope)
target_include_directories(tickscope INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")

if(TICKSCOPE_ENABLE)
  find_program(TICKSCOPE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
  if(NOT TICKSCOPE_CARGO)
    message(FATAL_ERROR "TICKSCOPE_ENABLE needs Rust's cargo on the PATH")
  endif()
  find_package(Threads REQUIRED)
  set(TICKSCOPE_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
  set(core "${TICKSCOPE_TARGET_DIR}/release/${CMAKE_STATIC_LIBRARY_PREFIX}tickscope_c${CMAKE_STATIC_LIBRARY_SUFFIX}")

  # Always optimised: a slow profiler would make a debug build's trace untrue.
  add_custom_target(tickscope_core
    COMMAND "${TICKSCOPE_CARGO}" build --quiet --release --locked --package tickscope-c
            --features tracing-enabled --target-dir "${TICKSCOPE_TARGET_DIR}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${core}"
    VERBATIM)
  add_dependencies(tickscope tickscope_core)
  target_compile_definitions(tickscope INTERFACE TICKSCOPE_ENABLE)
  target_link_libraries(tickscope INTERFACE "${core}" ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS}
                        $<$<PLATFORM_ID:Linux>:m>)
endif()
