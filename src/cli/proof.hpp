#pragma once

// What `verify` and `port --verify` share.

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "commands/verify.hpp"

namespace tpuport::cli {

std::vector<Option> proof_options(commands::VerifyOptions& options);

/// --synthetic and --shapes, which `fit` takes too.
std::vector<Option> data_options(commands::DataOptions& options);

ExitCode exit_code_of(const verify::Result& result);

/// The command to type next.
std::vector<std::string> after_proof(const verify::Result& result,
                                     std::vector<std::string> script_line);

}  // namespace tpuport::cli
