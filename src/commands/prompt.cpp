#include "commands/prompt.hpp"

#include <algorithm>

#include "audit/screen.hpp"
#include "commands/port.hpp"
#include "support/files.hpp"

namespace tpuport::commands {
namespace {

using finding::Finding;
using Words = std::vector<std::string>;

Words command_on(const AuditRequest& request, Words words) {
  words.insert(words.begin(), "tpuport");
  for (const auto& path : request.paths)
    words.push_back(path.native().starts_with('-') ? "./" + path.string() : path.string());
  return words;
}

Task& task_for(const Finding& found, std::vector<Task>& tasks) {
  auto task = std::ranges::find(tasks, found.rule, &Task::rule);
  if (task == tasks.end()) task = tasks.insert(task, {.rule = found.rule});
  task->findings.push_back(found);
  return *task;
}

void add_audit(Assignment& assignment, const AuditRequest& request) {
  audit::Audit audit = audit_project(request);
  assignment.workload = std::move(audit.workload);
  assignment.port = command_on(request, {"port"});
  for (const Finding& found : audit.findings) {
    if (audit::is_screen_rule(*found.rule)) {
      assignment.sensitive.push_back(found);
    } else if (found.fix && found.fix->safety == finding::Safety::safe) {
      ++assignment.safe_fixes;
    } else {
      task_for(found, assignment.tasks).proof =
          command_on(request, {"audit", "--select", std::string(found.rule->code)});
    }
  }
}

/// One that trains, if `port` knows of any.
std::string likeliest_script(const AuditRequest& request, const audit::Workload& workload,
                             const support::Progress& progress) {
  const auto scripts = port({.paths = request.paths, .preview = true}, progress).plan.scripts;
  if (!scripts.empty()) return support::display_path(scripts.front());
  const auto entry = std::ranges::find_if(workload.entries, [](const audit::Entry& it) {
    return it.kind == audit::Unit::Kind::entry && it.path.ends_with(".py");
  });
  return entry == workload.entries.end() ? "SCRIPT" : entry->path;
}

void add_run(Assignment& assignment, const verify::Result& result) {
  assignment.status = result.status;
  for (const auto* findings : {&result.obstacles, &result.failures, &result.warnings}) {
    for (const Finding& found : *findings) {
      Task& task = task_for(found, assignment.tasks);
      task.proof = assignment.verify;
      task.is_from_run = true;
    }
  }
}

}  // namespace

Assignment make_assignment(const AuditRequest& request, const std::optional<VerifyOptions>& proof,
                           const Words& proof_words, const support::Progress& progress) {
  Assignment assignment = {.verify = proof_words};
  add_audit(assignment, request);
  if (proof) {
    add_run(assignment, verify(*proof, progress));
  } else {
    assignment.verify = {"tpuport", "verify",
                         likeliest_script(request, assignment.workload, progress)};
  }
  std::ranges::stable_sort(assignment.tasks, {},
                           [](const Task& task) { return task.rule->severity; });
  return assignment;
}

}  // namespace tpuport::commands
