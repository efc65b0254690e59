#pragma once

#include <optional>
#include <string>

#include "report/json.hpp"
#include "support/terminal.hpp"
#include "verify/result.hpp"

namespace tpuport::report {

/// The table of steps, the findings, what was and was not proved, and the verdict.
std::string verify_text(const verify::Result& result, support::Painter paint);

/// One line for each finding, and the verdict.
std::string verify_summary(const verify::Result& result, support::Painter paint);

/// To the seven digits of a float32; a dash if there is none.
std::string loss_cell(std::optional<double> loss);

/// What must follow "Passed" if the port was its own reference; else empty.
std::string limit_of_pass(const verify::Result& result);

std::string_view status_name(verify::Status status);

Json verify_json(const verify::Result& result);

}  // namespace tpuport::report
