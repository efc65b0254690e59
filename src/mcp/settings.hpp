#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tpuport::mcp {

/// What the person who starts the server decides. No message changes it.
struct Settings {
  /// This program, which is run for each call.
  std::filesystem::path program;
  /// The project, with symbolic links resolved, as are `data_folders`.
  std::filesystem::path root;
  /// Outside the project, and yet a script's arguments may name what they hold.
  std::vector<std::filesystem::path> data_folders;
  /// In US dollars, for all runs together. Without it nothing is rented.
  std::optional<double> max_cost;
  /// The variables that a run may take to its machine.
  std::vector<std::string> variables;
  /// Such as `--python`, for the tools that inherit it.
  std::map<std::string, std::string> options;
};

}  // namespace tpuport::mcp
