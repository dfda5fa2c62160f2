# For FetchContent and add_subdirectory: gives redial::redial, the static library, which cargo builds.
# Where libcurl is found it gives redial::curl too. To install redial, use `make install`.
cmake_minimum_required(VERSION 3.16)
project(redial C)

set(REDIAL_RUST_TARGET "" CACHE STRING "The Rust target triple, when cross-compiling")
find_program(REDIAL_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT REDIAL_CARGO)
  message(FATAL_ERROR "redial needs cargo, from Rust: put it on the PATH, or set REDIAL_CARGO.")
endif()
if(REDIAL_RUST_TARGET)
  set(target_flag --target ${REDIAL_RUST_TARGET})
else()
  set(target_flag)
endif()

set(target_dir "${CMAKE_CURRENT_BINARY_DIR}/cargo")
set(archive "${CMAKE_STATIC_LIBRARY_PREFIX}redial${CMAKE_STATIC_LIBRARY_SUFFIX}")
get_filename_component(archive "${target_dir}/${REDIAL_RUST_TARGET}/release/${archive}" ABSOLUTE)
add_custom_target(redial-cargo
  COMMAND "${REDIAL_CARGO}" rustc --locked --release --lib --features capi --crate-type staticlib
    --target-dir "${target_dir}" ${target_flag}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  BYPRODUCTS "${archive}"
  USES_TERMINAL VERBATIM)

add_library(redial::redial STATIC IMPORTED GLOBAL)
add_dependencies(redial::redial redial-cargo)
set_target_properties(redial::redial PROPERTIES IMPORTED_LOCATION "${archive}")
target_include_directories(redial::redial INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/include")
# What Rust's standard library needs.
if(APPLE)
  target_link_libraries(redial::redial INTERFACE iconv)
elseif(WIN32)
  target_link_libraries(redial::redial INTERFACE kernel32 ntdll userenv ws2_32 dbghelp)
else()
  target_link_libraries(redial::redial INTERFACE pthread dl m)
endif()

if(NOT TARGET CURL::libcurl)
  find_package(CURL 7.85 QUIET)
endif()
if(TARGET CURL::libcurl)
  file(GLOB driver_sources CONFIGURE_DEPENDS bindings/c/curl/*.c)
  add_library(redial-curl STATIC EXCLUDE_FROM_ALL ${driver_sources})
  add_library(redial::curl ALIAS redial-curl)
  set_target_properties(redial-curl PROPERTIES C_STANDARD 11 POSITION_INDEPENDENT_CODE ON)
  target_compile_options(redial-curl PRIVATE $<$<C_COMPILER_ID:MSVC>:/experimental:c11atomics>)
  target_link_libraries(redial-curl PUBLIC redial::redial CURL::libcurl)
endif()
