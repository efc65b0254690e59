# The language level, warnings, and what makes a rebuild quick.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Dev or Debug" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEV "-O0 -D_GLIBCXX_ASSERTIONS")

if(TPUPORT_SANITIZE)
  # Only fuzzing is worth the longer build.
  set(level -O0)
  if(TPUPORT_SANITIZE MATCHES fuzzer)
    set(level -O1)
  endif()
  add_compile_options(-fsanitize=${TPUPORT_SANITIZE} -fno-sanitize-recover=all ${level} -g1)
  add_link_options(-fsanitize=${TPUPORT_SANITIZE})
endif()

add_library(tpuport_options INTERFACE)
target_include_directories(tpuport_options INTERFACE "${PROJECT_SOURCE_DIR}/src")
target_compile_options(tpuport_options INTERFACE
  -Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Wimplicit-fallthrough
  # Designated initialisers leave members to their defaults on purpose.
  -Wno-missing-field-initializers
  # g++ 12 reports these inside std::string and std::optional when it optimises.
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>"
  $<$<BOOL:${TPUPORT_WERROR}>:-Werror>)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With relative paths, every checkout shares one cache. The rest is what ccache's manual
  # asks for with precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime "${CCACHE}")
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_compile_options(tpuport_options INTERFACE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  endif()
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld HAVE_LLD)
if(HAVE_LLD)
  target_link_options(tpuport_options INTERFACE -fuse-ld=lld)
endif()
