#pragma once

// The packages for the machine that runs a job: those that the project was proved with.

#include <optional>
#include <string>
#include <vector>

#include "env/plan.hpp"
#include "support/progress.hpp"

namespace tpuport::env {

struct MachineOptions {
  PlanOptions plan;
  /// A rented machine has nothing of the user's, and costs money while it fails.
  bool is_rented = false;
  /// Then neither uv nor the network is used.
  bool is_dry_run = false;
  /// The names of the variables that the machine gets.
  std::vector<std::string> variables;
  support::Progress progress = [](auto) {};
};

struct MachinePackages {
  std::string python;
  /// See lines.hpp. None holds a credential.
  std::vector<std::string> packages;
  std::vector<std::string> constraints;
  /// If not, `packages` are only what is asked for, and the machine chooses the releases.
  bool is_resolved = false;
  /// The files and folders in the project that the lines name, which must be uploaded.
  std::vector<std::filesystem::path> local_paths;
  std::vector<std::string> notes;
};

/// Throws if the packages cannot be installed together, or a rented machine could not get one that
/// the project imports.
MachinePackages packages_for_machine(Needs needs, MachineOptions options);

}  // namespace tpuport::env
