#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include "program/index.hpp"
#include "project/files.hpp"

namespace tpuport::program {

struct UnparsedFile {
  std::filesystem::path path;
  ParseError error;
};

/// The Python of a project.
struct Sources {
  std::filesystem::path root;
  /// The files that were asked about, and the rest of the project to make sense of them.
  Files files;
  /// Of those asked about.
  std::vector<UnparsedFile> unparsed;
};

/// For a file of the project, the file to read in its place.
using Substitutes = std::map<std::filesystem::path, std::filesystem::path>;

/// Parses the Python in `targets`, which is what `project::discover(paths)` found, on all cores.
Sources load(std::span<const std::filesystem::path> paths, const project::Discovery& targets,
             const Substitutes& substitutes = {});

}  // namespace tpuport::program
