#include "commands/audit.hpp"

#include "commands/targets.hpp"

namespace tpuport::commands {

audit::Audit audit_project(const AuditRequest& request) {
  const auto [discovery, selection] = choose_targets(request.paths, request.selectors);
  return audit::run_audit(request.paths, discovery, selection);
}

}  // namespace tpuport::commands
