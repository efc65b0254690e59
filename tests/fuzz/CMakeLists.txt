# Without libFuzzer the targets are still compiled, so that they keep up with the code.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL targets.cpp)
target_link_libraries(fuzz_targets PUBLIC tpuport_cli)
add_dependencies(unit_tests fuzz_targets)

if(TPUPORT_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer EXCLUDE_FROM_ALL)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()
