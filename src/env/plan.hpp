#pragma once

#include <optional>
#include <string>
#include <vector>

#include "env/needs.hpp"
#include "env/stack.hpp"

namespace tpuport::env {

struct PlanOptions {
  /// By default the one that the project needs.
  std::optional<Stack> stack;
  /// Drops the project's version limits.
  bool unpinned = false;
  /// Adds libtpu, for a machine with a TPU.
  bool tpu = false;
};

/// A requirement that is not installed as it was written.
struct Departure {
  std::string requirement;
  std::string reason;
  /// As written, it would not install on a TPU machine, or not beside the stack.
  bool is_forced = false;
};

/// What goes into an environment.
struct Plan {
  Stack stack = Stack::torch_xla;
  /// Lines of a requirements file, sorted.
  std::vector<std::string> packages;
  /// Versions to use if something else asks for the package.
  std::vector<std::string> constraints;
  std::vector<Departure> departures;
};

Plan make_plan(const Needs& needs, const PlanOptions& options);

}  // namespace tpuport::env
