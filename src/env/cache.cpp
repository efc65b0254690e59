#include "env/cache.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/files.hpp"
#include "support/sha256.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

std::string short_hash(std::string_view text) {
  return support::sha256_hex(text).substr(0, 12);
}

/// A file that holds the path of the project's environment.
fs::path pointer_file(Stack stack, const fs::path& root) {
  return support::cache_directory() / "projects" / stack_name(stack) /
         short_hash(fs::weakly_canonical(root).native());
}

fs::path packages_file(Stack stack, const fs::path& root) {
  return support::cache_directory() / "proved" / stack_name(stack) /
         (short_hash(fs::weakly_canonical(root).native()) + ".json");
}

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Installed, python, versions, added)

void remember_packages(Stack stack, const fs::path& root, const Installed& installed) {
  try {
    support::write_file(packages_file(stack, root), nlohmann::json(installed).dump());
  } catch (const std::runtime_error&) {
    return;  // A proof needs no cache that can be written.
  }
}

std::optional<Installed> remembered_packages(Stack stack, const fs::path& root) {
  const fs::path file = packages_file(stack, root);
  if (std::error_code absent; !fs::is_regular_file(file, absent)) return std::nullopt;
  try {
    return nlohmann::json::parse(support::read_file(file)).get<Installed>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::optional<fs::path> own_environment(Stack stack, const fs::path& root) {
  const fs::path pointer = pointer_file(stack, root);
  std::error_code absent;
  return fs::exists(pointer, absent) ? std::optional(support::read_file(pointer)) : std::nullopt;
}

fs::path cached_environment(Stack stack, std::string_view contents) {
  return support::cache_directory() / "envs" /
         fmt::format("{}-{}", stack_name(stack), short_hash(contents));
}

void remember(Stack stack, const fs::path& root, const fs::path& environment) {
  support::write_file(pointer_file(stack, root), environment.native());
}

std::vector<fs::path> remembered(Stack stack, const fs::path& root) {
  const fs::path own = pointer_file(stack, root);
  std::vector<fs::path> pointers;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(own.parent_path(), absent)) {
    pointers.push_back(entry.path());
  }
  std::ranges::sort(pointers, std::greater(), [&](const fs::path& pointer) {
    return std::pair(pointer == own, fs::last_write_time(pointer));
  });
  std::vector<fs::path> environments;
  for (const fs::path& pointer : pointers) {
    fs::path environment = support::read_file(pointer);
    if (std::ranges::count(environments, environment) == 0) {
      environments.push_back(std::move(environment));
    }
  }
  return environments;
}

}  // namespace tpuport::env
