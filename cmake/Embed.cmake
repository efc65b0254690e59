# Compiles the Python package, the skill and the licence into the binary (see support/embedded.hpp).
# Included, this file defines the build step; run with -P, it is that step.

function(tpuport_embed_files target)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS python/tpuport/*.py)
  file(GLOB_RECURSE skill CONFIGURE_DEPENDS skills/*.md)
  list(APPEND files ${skill})
  list(PREPEND files "${PROJECT_SOURCE_DIR}/LICENSE")
  set(output "${PROJECT_BINARY_DIR}/embedded_files.cpp")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DFILES=${files}"
      "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${files} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    COMMENT "Embedding the Python package"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  set(entries "")
  foreach(file IN LISTS FILES)
    file(RELATIVE_PATH name "${ROOT}" "${file}")
    string(REGEX REPLACE "^python/tpuport/" "" name "${name}")
    file(READ "${file}" text)
    string(APPEND entries "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE "${OUTPUT}" "#include \"support/embedded.hpp\"

std::span<const tpuport::support::EmbeddedFile> tpuport::support::all_embedded_files() {
  static const EmbeddedFile files[] = {
${entries}  };
  return files;
}
")
endif()
