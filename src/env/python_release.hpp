#pragma once

// Which Python an environment gets. It is one for which the project's pins have wheels.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "env/stack.hpp"
#include "project/requirement.hpp"

namespace tpuport::env {

/// Well-known packages that take long to build from source, if an old release builds at all.
std::vector<std::string_view> compiled_packages();

/// Whether each release that the requirement allows is older than the first with a wheel for this
/// Python, such as "3.12".
bool lacks_wheel(const project::Requirement& requirement, std::string_view python);

/// Of the Pythons that the stack runs on and `limits` allow, the one for which the fewest of
/// `pinned` lack a wheel; 3.12 if that is as good as any.
std::string choose_python(Stack stack, std::span<const project::Requirement> limits,
                          std::span<const project::Requirement> pinned);

bool runs_on(Stack stack, std::string_view python);

}  // namespace tpuport::env
