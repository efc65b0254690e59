#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "program/index.hpp"
#include "project/files.hpp"

namespace tpuport::program {

struct UnparsedFile {
  std::filesystem::path path;
  ParseError error;
  /// If only a part of a notebook is left out, its code.
  std::optional<std::string> cell_text;
};

/// The Python of a project.
struct Sources {
  std::filesystem::path root;
  /// The files that were asked about, and the rest of the project to make sense of them.
  Files files;
  /// Of those asked about.
  std::vector<UnparsedFile> unparsed;
  /// The cells of notebooks whose code is not read.
  std::vector<project::SkippedFile> skipped;
};

/// Parses a script or a notebook, by the extension of `path`. The result has no root.
Sources parse(const std::filesystem::path& path, std::string bytes, bool is_target);

/// For a file of the project, the file to read in its place.
using Substitutes = std::map<std::filesystem::path, std::filesystem::path>;

/// Parses the Python in `targets`, which is what `project::discover(paths)` found, on all cores.
Sources load(std::span<const std::filesystem::path> paths, const project::Discovery& targets,
             const Substitutes& substitutes = {});

}  // namespace tpuport::program
