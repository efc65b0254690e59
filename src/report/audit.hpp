#pragma once

#include <string>
#include <vector>

#include "audit/audit.hpp"
#include "report/json.hpp"
#include "support/terminal.hpp"

namespace tpuport::report {

/// What follows the findings: the verdict and its evidence, the counts, and the next command,
/// which is given the audit's `paths`.
std::string audit_summary(const audit::Audit& audit, const std::vector<std::string>& paths,
                          support::Painter paint);

/// One sentence.
std::string_view verdict_meaning(audit::Verdict verdict);

/// How often each rule fired, most often first.
std::string audit_statistics(const audit::Audit& audit, support::Painter paint);

Json audit_json(const audit::Audit& audit);

}  // namespace tpuport::report
