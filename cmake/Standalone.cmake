# Makes a binary that needs only the C and C++ runtime, though the installed libraries are shared.
# Their code is linked in first, so the linker finds no use for the shared files and drops them.

function(tpuport_hold_archive target name)
  find_library(${name}_archive lib${name}.a)
  if(${name}_archive)
    target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${${name}_archive}>")
  endif()
endfunction()

function(tpuport_hold_code target library macro)
  get_target_property(type ${library} TYPE)
  if(type MATCHES "SHARED|UNKNOWN")
    target_sources(${target} PRIVATE cmake/library_code.cpp)
    set_property(SOURCE cmake/library_code.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
  endif()
endfunction()

function(tpuport_hold_libraries target)
  if(installed_re2_FOUND)
    tpuport_hold_archive(${target} re2)
  endif()
  if(yaml-cpp_FOUND)
    tpuport_hold_archive(${target} yaml-cpp)
  endif()
  # Later releases define other templates out of line than those in library_code.cpp.
  if(fmt_VERSION VERSION_LESS 11)
    tpuport_hold_code(${target} fmt::fmt TPUPORT_HOLD_FMT)
  endif()
  tpuport_hold_code(${target} tomlplusplus::tomlplusplus TPUPORT_HOLD_TOML)
  target_link_options(${target} PRIVATE LINKER:--as-needed)
endfunction()

if(TPUPORT_DOWNLOAD)
  enable_language(C)
endif()

# mimalloc only makes a large audit faster, so a build goes on without it.
function(tpuport_use_mimalloc target)
  if(TPUPORT_DOWNLOAD)
    set(MI_BUILD_SHARED OFF)
    set(MI_BUILD_OBJECT OFF)
    set(MI_BUILD_TESTS OFF)
    tpuport_download(mimalloc microsoft/mimalloc/archive/refs/tags/v2.2.4
      754a98de5e2912fddbeaf24830f982b4540992f1bab4a0a8796ee118e0752bda)
  else()
    find_package(mimalloc CONFIG QUIET)
  endif()
  if(TARGET mimalloc-static)
    target_link_libraries(${target} PRIVATE mimalloc-static)
  elseif(TARGET mimalloc)
    target_link_libraries(${target} PRIVATE mimalloc)
    if(SKBUILD)
      # Debian has no static build of it, so the wheel carries the shared one.
      install(FILES $<TARGET_FILE:mimalloc> RENAME $<TARGET_SONAME_FILE_NAME:mimalloc>
        DESTINATION "${SKBUILD_DATA_DIR}/lib/tpuport")
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/tpuport")
    endif()
  endif()
endfunction()
