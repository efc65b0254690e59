#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/data_options.hpp"
#include "port/plan.hpp"

namespace tpuport::commands {

struct SmokeTestRequest {
  /// If empty, the line of the last `verify` here, or else the project's likeliest script.
  std::vector<std::string> script_line;
  DataOptions data;
};

/// Where the smoke test lies, from the project's root.
inline constexpr auto kSmokeTestPath = "scripts/verify_tpu_smoke.py";

/// Adds the smoke test to the plan's changes, unless it is there and up to date. `named` are the
/// paths that the user gave to `port`.
void add_smoke_test(port::Plan& plan, const SmokeTestRequest& request,
                    const std::vector<std::filesystem::path>& named);

}  // namespace tpuport::commands
