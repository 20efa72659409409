# Sets `rust_target` to Rust's name of the system that CMake builds for. It is empty for this machine.

set(TICKSCOPE_RUST_TARGET "" CACHE STRING "The Rust target of the core, such as aarch64-unknown-linux-musl")
set(rust_target "${TICKSCOPE_RUST_TARGET}")
if(rust_target OR NOT CMAKE_CROSSCOMPILING)
  return()
endif()

string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" processor)
string(REGEX REPLACE "^(amd64|x64)$" "x86_64" processor "${processor}")
string(REGEX REPLACE "^arm64$" "aarch64" processor "${processor}")

if(NOT processor MATCHES "^(x86_64|aarch64)$")
  # Other processors have several ABIs, and a wrong guess would show only as the linker's riddle.
elseif(ANDROID)
  set(rust_target "${processor}-linux-android")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND "${CMAKE_C_COMPILER};${CMAKE_C_COMPILER_TARGET}" MATCHES "musl")
  set(rust_target "${processor}-unknown-linux-musl")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(rust_target "${processor}-unknown-linux-gnu")
elseif(CMAKE_SYSTEM_NAME STREQUAL "Darwin")
  set(rust_target "${processor}-apple-darwin")
elseif(MSVC)
  set(rust_target "${processor}-pc-windows-msvc")
elseif(MINGW AND processor STREQUAL "x86_64")
  set(rust_target "x86_64-pc-windows-gnu")
endif()

if(NOT rust_target)
  message(FATAL_ERROR "Set TICKSCOPE_RUST_TARGET to the Rust target for ${CMAKE_SYSTEM_NAME} on "
                      "'${CMAKE_SYSTEM_PROCESSOR}'. `rustc --print target-list` has them all.")
endif()
