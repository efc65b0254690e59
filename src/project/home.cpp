#include "project/home.hpp"

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::project {

namespace fs = std::filesystem;

bool holds(const fs::path& folder, const fs::path& inner) {
  if (support::is_within(inner, folder)) return true;
  std::error_code folder_error;
  std::error_code inner_error;
  const fs::path real_folder = fs::canonical(folder, folder_error);
  const fs::path real_inner = fs::canonical(inner, inner_error);
  return !folder_error && !inner_error && support::is_within(real_inner, real_folder);
}

bool holds_home(const fs::path& folder) {
  return holds(folder, support::environment_variable("HOME").value_or("/"));
}

void refuse_whole_home(const fs::path& root, const std::string& next_step) {
  if (!holds_home(root)) return;
  throw support::Error(fmt::format("the project would be all of {}", root.string()), next_step);
}

}  // namespace tpuport::project
