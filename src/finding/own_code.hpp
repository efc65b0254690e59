#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "finding/finding.hpp"
#include "program/load.hpp"
#include "program/program.hpp"
#include "project/named_paths.hpp"

namespace tpuport::finding {

/// Tells the user's own program from the tests, git submodules and vendored packages beside it.
/// Those are read to understand the program, but `port` edits them only if they are named.
class OwnCode {
 public:
  OwnCode(const program::Sources& sources, std::span<const std::filesystem::path> paths);
  OwnCode(const program::Program& program, std::span<const std::filesystem::path> paths);

  [[nodiscard]] bool holds(const std::filesystem::path& file) const;

  /// Removes the findings outside the user's own code, and returns the places that had some. Those
  /// in a file that the user's code imports stay, since they affect the run, but lose their fixes.
  [[nodiscard]] std::vector<project::SkippedFile> set_aside(std::vector<Finding>& findings) const;

 private:
  /// A folder or a file that is left alone.
  struct Part {
    std::string path;
    std::string_view description;
  };

  [[nodiscard]] std::optional<Part> part_holding(const std::string& file) const;
  [[nodiscard]] bool is_repository(const std::string& folder) const;
  void find_tests(const program::Files& files);
  [[nodiscard]] program::FileSet own_among(const program::Files& files) const;
  void find_imported(const program::FileSet& own, const program::Imports& imports);

  std::filesystem::path root_;
  project::NamedPaths named_;
  /// Absolute paths: of test modules, and of the folders named `test` that hold one.
  std::unordered_set<std::string> tests_;
  /// The files that the user's own code imports, however indirectly.
  std::unordered_set<std::string> imported_;
  mutable std::unordered_map<std::string, bool> repositories_;
};

}  // namespace tpuport::finding
