# The C++ that runs in the user's process. Only scripts/native.py builds it, with the torch of
# `make envs`.

file(GLOB torch_folder .venvs/xla/lib/python3*/site-packages/torch)
if(torch_folder)
  file(GLOB native_sources CONFIGURE_DEPENDS native/*.cpp)
  add_library(native MODULE EXCLUDE_FROM_ALL ${native_sources})
  target_include_directories(native SYSTEM PRIVATE "${torch_folder}/include")
  target_compile_options(native PRIVATE -Os -g0 -fvisibility=hidden -ffunction-sections -flto)
  target_link_directories(native PRIVATE "${torch_folder}/lib")
  target_link_libraries(native PRIVATE torch_python torch_cpu c10)
  target_link_options(native PRIVATE -Os -flto -s LINKER:--gc-sections,--as-needed,-z,noseparate-code)
  # torch has loaded its libraries by then.
  set_target_properties(native PROPERTIES SKIP_BUILD_RPATH ON CXX_STANDARD 17)
endif()
