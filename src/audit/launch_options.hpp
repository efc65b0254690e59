#pragma once

#include <vector>

#include "finding/finding.hpp"
#include "program/program.hpp"
#include "project/files.hpp"

namespace tpuport::audit {

/// Adds what launch scripts and YAML files tell the Trainer, Accelerate or Lightning that the
/// project uses, by the rules that speak of the same options in code. These replace more general
/// findings.
void check_launch_options(const program::Program& program, const project::Discovery& discovery,
                          std::vector<finding::Finding>& findings);

}  // namespace tpuport::audit
