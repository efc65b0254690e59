#include "commands/port.hpp"

#include <algorithm>

#include "audit/audit.hpp"
#include "audit/workload_findings.hpp"
#include "commands/targets.hpp"
#include "env/tpu_requirements.hpp"
#include "port/transaction.hpp"
#include "support/files.hpp"

namespace tpuport::commands {

namespace {

std::vector<ChangedFile> diffs_of(const std::vector<port::Change>& changes) {
  std::vector<ChangedFile> files;
  files.reserve(changes.size());
  for (const port::Change& change : changes) {
    files.push_back({support::display_path(change.path),
                     port::diff_lines(change.before.value_or(""), *change.after), !change.before});
  }
  return files;
}

void add_changes(std::vector<port::Change>& all, std::vector<port::Change> later) {
  for (port::Change& change : later) {
    const auto earlier = std::ranges::find(all, change.path, &port::Change::path);
    if (earlier == all.end()) {
      all.push_back(std::move(change));
    } else {
      earlier->after = std::move(change.after);
    }
  }
}

void add_tpu_requirements(port::Plan& plan) {
  if (plan.changes.empty()) return;
  const auto path = plan.root / env::kTpuRequirements;
  if (std::filesystem::exists(std::filesystem::symlink_status(path))) return;
  if (auto file = env::tpu_requirements(plan.root)) {
    plan.changes.push_back({path, std::nullopt, std::move(file->text), std::move(file->sources)});
  }
}

/// "Nothing to change" must not read as "ready" for work that cannot use a TPU.
void add_unsuited_workload(port::Plan& plan, const PortRequest& request, const Targets& targets) {
  if (!plan.changes.empty() || !plan.scripts.empty()) return;
  const Targets workload_only = choose_targets(request.paths, {.select = {"WRK"}});
  const audit::Workload workload =
      audit::run_audit(request.paths, targets.discovery, workload_only.selection).workload;
  if (workload.verdict != audit::Verdict::no) return;
  for (finding::Finding& found : audit::workload_findings(workload)) {
    if (targets.selection.wants(found)) plan.remaining.push_back(std::move(found));
  }
}

}  // namespace

void PortResult::extend(PortResult later) {
  add_changes(plan.changes, std::move(later.plan.changes));
  add_changes(plan.runtime_changes, std::move(later.plan.runtime_changes));
  std::ranges::move(later.plan.fixed, std::back_inserter(plan.fixed));
  plan.remaining = std::move(later.plan.remaining);
  files = diffs_of(plan.changes);
}

bool PortResult::is_blocked() const {
  return std::ranges::any_of(plan.remaining, [](const finding::Finding& found) {
    return found.rule->severity <= finding::Severity::silently_wrong;
  });
}

PortResult port(const PortRequest& request, const support::Progress& progress) {
  using enum project::Lock::Purpose;
  return port(request, project::Lock(request.paths, request.preview ? read : write, progress));
}

PortResult port(const PortRequest& request, const project::Lock& lock) {
  Targets targets = choose_targets(request.paths, request.selectors);
  program::Sources sources = program::load(request.paths, targets.discovery, request.substitutes);
  port::require_no_interrupted_port(lock.root());

  PortResult result;
  result.skipped = std::move(targets.discovery.skipped);
  std::ranges::move(sources.skipped, std::back_inserter(result.skipped));
  const std::vector<rules::TextFile> texts = rules::load_text_files(targets.discovery);
  result.files_read =
      static_cast<std::size_t>(std::ranges::count_if(sources.files, [](const auto& file) {
        return file->is_target() && (file->is_notebook() || !file->notebook());
      }));
  result.plan = port::plan_port(
      std::move(sources), texts,
      {.unsafe_fixes = request.unsafe_fixes,
       .on_trial = request.on_trial,
       .import_runtime = request.import_runtime,
       .wanted = [&](const finding::Finding& found) { return targets.selection.wants(found); },
       .observations = request.observations});
  add_unsuited_workload(result.plan, request, targets);
  add_tpu_requirements(result.plan);
  if (request.smoke_test) add_smoke_test(result.plan, *request.smoke_test, request.paths);
  result.files = diffs_of(result.plan.changes);
  if (request.preview) return result;

  std::vector<port::Change> changes = result.plan.runtime_changes;
  std::ranges::copy(result.plan.changes, std::back_inserter(changes));
  port::write_changes(lock.root(), changes);
  result.written = true;
  return result;
}

std::vector<std::string> undo_port(const std::filesystem::path& path,
                                   const support::Progress& progress) {
  const project::Lock lock({&path, 1}, project::Lock::Purpose::write, progress);
  std::vector<std::string> restored;
  for (const auto& file : port::undo(lock.root())) {
    restored.push_back(support::display_path(file));
  }
  return restored;
}

}  // namespace tpuport::commands
