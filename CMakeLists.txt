cmake_minimum_required(VERSION 3.25)

# pyproject.toml holds the version, for the wheel and the binary alike.
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tpuport VERSION ${version} LANGUAGES CXX)

option(TPUPORT_TESTS "Build the unit tests" ON)
option(TPUPORT_WERROR "Treat warnings as errors" $ENV{TPUPORT_WERROR})
option(TPUPORT_DOWNLOAD "Build pinned releases of the libraries even if they are installed" OFF)
set(TPUPORT_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Embed.cmake)
include(cmake/Rules.cmake)
include(cmake/Standalone.cmake)

# One library for each folder of src/. A folder may use only those before it.
tpuport_add_layers(
  support python project evidence program finding rules audit port env verify translate fit cloud
  commands report mcp cli)

include(cmake/Parser.cmake)
target_link_libraries(tpuport_support PRIVATE mbedcrypto utf8proc)
tpuport_embed_files(tpuport_support)
tpuport_list_rules(tpuport_rules)
set_source_files_properties(src/support/version.cpp PROPERTIES
  COMPILE_DEFINITIONS TPUPORT_VERSION="${PROJECT_VERSION}")
target_link_libraries(tpuport_cli PRIVATE CLI11::CLI11)

add_executable(tpuport src/cli/main.cpp)
target_link_libraries(tpuport PRIVATE tpuport_cli)
if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT TPUPORT_SANITIZE)
  tpuport_hold_libraries(tpuport)
  tpuport_use_mimalloc(tpuport)
endif()

if(TPUPORT_TESTS)
  include(cmake/Native.cmake)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/parser)
endif()

if(SKBUILD)
  install(TARGETS tpuport DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  install(TARGETS tpuport)
endif()
