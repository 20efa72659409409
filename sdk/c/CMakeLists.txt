# add_subdirectory() this folder, or install it and find_package(tickscope). Then link tickscope::tickscope.
cmake_minimum_required(VERSION 3.16)
project(tickscope LANGUAGES C)
include(GNUInstallDirs)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}" is_top_level)
option(TICKSCOPE_ENABLE "Record with tickscope. This builds its core with cargo." OFF)
option(TICKSCOPE_AS_TRACY "Also give Tracy::TracyClient, for code that is written for Tracy." OFF)
option(TICKSCOPE_TLS "Build the core with the encrypted link, for TICKSCOPE_ADDR=tls://HOST:PORT." OFF)
option(TICKSCOPE_INSTALL "Install the headers, the core and the files for find_package." ${is_top_level})

set(core_file "${CMAKE_STATIC_LIBRARY_PREFIX}tickscope_c${CMAKE_STATIC_LIBRARY_SUFFIX}")
if(TICKSCOPE_ENABLE)
  find_program(TICKSCOPE_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
  if(NOT TICKSCOPE_CARGO)
    message(FATAL_ERROR "TICKSCOPE_ENABLE needs Rust's cargo on the PATH")
  endif()
  find_package(Threads REQUIRED)
  set(TICKSCOPE_TARGET_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

  include(rust-target.cmake)
  set(arguments --features tracing-enabled --target-dir "${TICKSCOPE_TARGET_DIR}")
  set(core "${TICKSCOPE_TARGET_DIR}/release/${core_file}")
  if(rust_target)
    list(APPEND arguments --target "${rust_target}")
    set(core "${TICKSCOPE_TARGET_DIR}/${rust_target}/release/${core_file}")
  endif()
  if(TICKSCOPE_TLS)
    list(APPEND arguments --features tickscope/tls)
  endif()

  # Always optimised: a slow profiler would make a debug build's trace untrue.
  add_custom_target(tickscope_core
    COMMAND "${TICKSCOPE_CARGO}" build --quiet --release --locked --package tickscope-c ${arguments}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    BYPRODUCTS "${core}"
    VERBATIM)

  set(system_libraries ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS})
  if(WIN32)
    list(APPEND system_libraries dbghelp ntdll userenv ws2_32)
  elseif(NOT APPLE)
    list(APPEND system_libraries m)
  endif()
  # The encrypted link asks the system for random bytes and for its certificates.
  if(TICKSCOPE_TLS AND WIN32)
    list(APPEND system_libraries advapi32 bcrypt crypt32 ncrypt secur32)
  elseif(TICKSCOPE_TLS AND APPLE)
    list(APPEND system_libraries "-framework CoreFoundation" "-framework Security")
  endif()

  if(TICKSCOPE_INSTALL)
    set_target_properties(tickscope_core PROPERTIES EXCLUDE_FROM_ALL OFF)
    install(FILES "${core}" DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  endif()
endif()

# Adds PACKAGE::NAME. It depends on no other target, so its exported file is all that find_package needs.
function(tickscope_add_library package name)
  add_library(${name} INTERFACE)
  add_library(${package}::${name} ALIAS ${name})
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                                               "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  if(TICKSCOPE_ENABLE)
    set(installed_core "${CMAKE_INSTALL_LIBDIR}/${core_file}")
    if(NOT IS_ABSOLUTE "${installed_core}")
      string(PREPEND installed_core "$<INSTALL_PREFIX>/")
    endif()
    add_dependencies(${name} tickscope_core)
    target_compile_definitions(${name} INTERFACE TICKSCOPE_ENABLE)
    target_link_libraries(${name} INTERFACE "$<BUILD_INTERFACE:${core}>" "$<INSTALL_INTERFACE:${installed_core}>"
                                            ${system_libraries})
  endif()
  if(TICKSCOPE_INSTALL)
    install(TARGETS ${name} EXPORT ${package})
    install(EXPORT ${package} NAMESPACE ${package}:: FILE ${package}Config.cmake
            DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/${package}")
  endif()
endfunction()

tickscope_add_library(tickscope tickscope)
if(TICKSCOPE_INSTALL)
  install(DIRECTORY include/ DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
endif()

if(TICKSCOPE_AS_TRACY)
  tickscope_add_library(Tracy TracyClient)
  # A folder of their own, so that they hide the real Tracy from nobody who has not asked for them.
  set(installed_headers "${CMAKE_INSTALL_INCLUDEDIR}/tickscope-as-tracy")
  # Programs include <tracy/Tracy.hpp>, or "Tracy.hpp".
  foreach(folder "" /tracy)
    target_include_directories(TracyClient INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/as-tracy${folder}>"
                                                     "$<INSTALL_INTERFACE:${installed_headers}${folder}>")
  endforeach()
  if(TICKSCOPE_ENABLE)
    target_compile_definitions(TracyClient INTERFACE TRACY_ENABLE)
  endif()
  if(TICKSCOPE_INSTALL)
    install(DIRECTORY as-tracy/ DESTINATION "${installed_headers}")
  endif()
endif()
