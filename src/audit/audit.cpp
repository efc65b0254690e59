#include "audit/audit.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <tuple>

#include "audit/launch_options.hpp"
#include "audit/notebooks.hpp"
#include "audit/python_units.hpp"
#include "audit/survey.hpp"
#include "audit/technology.hpp"
#include "audit/torch_tpu.hpp"
#include "audit/workload_findings.hpp"
#include "finding/own_code.hpp"
#include "program/load.hpp"
#include "project/text_file.hpp"
#include "rules/catalogue.hpp"
#include "rules/syntax_error.hpp"
#include "rules/text_check.hpp"
#include "support/files.hpp"
#include "support/parallel.hpp"

namespace tpuport::audit {
namespace {

namespace fs = std::filesystem;
using finding::Finding;

/// A notebook's commands are a part of it: `!gmx mdrun` is its work as much as its imports are.
void add_notebook_commands(const program::Program& program, Survey& survey) {
  for (std::size_t i = 0; i < program.files().size(); ++i) {
    const program::File& file = *program.files()[i];
    if (!file.is_notebook()) continue;
    Survey commands = survey_cells(notebook_commands(file), project::FileKind::shell);
    for (const Unit& unit : commands.units) {
      if (unit.kind == Unit::Kind::entry)
        std::ranges::copy(unit.uses, std::back_inserter(survey.units[i].uses));
    }
    survey.append({.findings = std::move(commands.findings)});
  }
}

/// Its imports count for the notebook's verdict.
void add_unparsed_cell(const program::UnparsedFile& file, Survey& survey) {
  const std::string path = support::display_path(file.path);
  Survey cell = survey_unparsed({path, *file.cell_text, {{1, file.error.position.cell}}});
  const auto notebook = std::ranges::find(survey.units, path, &Unit::path);
  if (notebook == survey.units.end()) {
    survey.append(std::move(cell));
  } else {
    std::ranges::move(cell.units.front().uses, std::back_inserter(notebook->uses));
  }
}

void add_unparsed(const program::UnparsedFile& file, Survey& survey) {
  using project::FileKind;
  if (file.cell_text) {
    add_unparsed_cell(file, survey);
  } else if (project::kind_by_name(file.path) != FileKind::notebook) {
    survey.append(
        survey_unparsed({support::display_path(file.path), project::read_text(file.path)}));
  } else if (const auto code = notebook_code(file.path)) {
    if (code->kind != FileKind::python) {
      survey.append(survey_cells(code->input, code->kind));
      return;
    }
    survey.append(survey_unparsed(code->input));
  }
  survey.findings.push_back(rules::syntax_error(file));
}

std::vector<Finding> check_texts(const program::Program& program,
                                 const project::Discovery& discovery,
                                 const rules::Selection& selected) {
  std::vector<rules::TextFile> texts = rules::load_text_files(discovery);
  for (const auto& file : program.files()) {
    if (file->is_notebook()) texts.emplace_back(notebook_commands(*file));
  }
  std::vector<Finding> findings;
  for (const rules::TextFile& text : texts)
    std::ranges::move(rules::run_text_checks(program, text, selected),
                      std::back_inserter(findings));
  return findings;
}

/// What the Python says, apart from the rules of src/rules.
Survey survey_code(const program::Program& program,
                   std::span<const program::UnparsedFile> unparsed) {
  Survey survey = {.units = python_units(program)};
  survey.findings = direct_tensorflow_calls(program, survey.units);
  add_notebook_commands(program, survey);
  for (const program::UnparsedFile& file : unparsed) add_unparsed(file, survey);
  return survey;
}

project::TorchUses torch_uses(const program::Program& program) {
  project::TorchUses uses;
  for (const auto& file : program.files()) {
    if (file->is_target())
      uses.add(file->tree(), file->display_path(), file->notebook().has_value());
  }
  return uses;
}

/// A rule about Python code knows more of a line than the verdict does, and may have a fix.
void drop_lines_reported(std::vector<Finding>& general, const std::vector<Finding>& specific) {
  const auto line_of = [](const Finding& found) {
    return std::tuple(std::string_view(found.location.path), found.location.cell,
                      found.location.line);
  };
  std::set<std::tuple<std::string_view, std::uint32_t, std::uint32_t>> reported;
  for (const Finding& found : specific) {
    if (found.rule->severity == finding::Severity::breaks) reported.insert(line_of(found));
  }
  std::erase_if(general, [&](const Finding& found) { return reported.contains(line_of(found)); });
}

void rank(std::vector<Finding>& findings) {
  const auto key = [](const Finding& found) {
    const finding::Location& at = found.location;
    return std::tie(found.rule->severity, at.path, at.cell, at.line, at.column, found.rule->code,
                    found.message);
  };
  std::ranges::stable_sort(findings, {}, key);
  findings.erase(std::ranges::unique(findings, {}, key).begin(), findings.end());
}

bool is_for_torch(const Workload& workload) {
  return workload.verdict != Verdict::no &&
         std::ranges::any_of(workload.evidence, [](const TechnologyUse& use) {
           return use.technology->name == technologies::kTorch.name;
         });
}

/// The folder from which it is told how central a file is.
fs::path top_of(std::span<const fs::path> paths, const fs::path& root) {
  if (paths.size() > 1) return root;
  const fs::path path = support::absolute_path(paths.empty() ? "." : paths.front());
  return fs::is_directory(path) ? path : path.parent_path();
}

}  // namespace

Audit run_audit(std::span<const fs::path> paths, const project::Discovery& discovery,
                const finding::Selection& selection,
                std::span<const project::Requirement> requirements) {
  // The survey fills the gaps in which the model and the rules keep to one core.
  FileSurvey files(discovery);
  program::Sources sources = program::load(paths, discovery);
  const fs::path top = top_of(paths, sources.root);
  const auto program = std::make_shared<program::Program>(std::move(sources.files), sources.root);
  project::TorchUses uses;
  Survey survey;
  support::SpareWork code(2, [&](std::size_t task) {
    if (task == 0) survey = survey_code(*program->fork(), sources.unparsed);
    if (task == 1) uses = torch_uses(*program);
  });
  const auto is_enabled = [&](const finding::Rule& rule) { return selection.is_enabled(rule); };
  auto diagnostics = rules::run_checks(*program, is_enabled);
  code.finish();
  survey.append(files.finish());
  check_launch_options(*program, discovery, survey.findings);
  const finding::OwnCode own(*program, paths);
  std::vector<Finding> in_code = check_texts(*program, discovery, is_enabled);
  for (rules::Diagnostic& diagnostic : diagnostics)
    in_code.push_back(std::move(diagnostic.finding));
  std::erase_if(in_code, [&](const Finding& found) {
    return !selection.wants(found) && !own.holds(found.location.path);
  });
  std::ranges::move(own.set_aside(in_code), std::back_inserter(sources.skipped));
  survey.append({.findings = std::move(in_code)});

  Audit audit = {.workload = judge_workload(survey.units, top), .model = program};
  if (is_for_torch(audit.workload)) audit.stack = project::choose_torch_stack(requirements, uses);
  if (audit.stack && audit.stack->backend == project::TorchBackend::torch_tpu)
    survey.append({.findings = lacking_operators(*program)});
  std::vector<Finding> obstacles = workload_findings(audit.workload);
  drop_lines_reported(obstacles, survey.findings);
  survey.append({.findings = std::move(obstacles), .skipped = discovery.skipped});
  survey.append({.skipped = std::move(sources.skipped)});
  std::erase_if(survey.findings, [&](const Finding& found) { return !selection.wants(found); });
  rank(survey.findings);
  audit.findings = std::move(survey.findings);
  audit.skipped = std::move(survey.skipped);
  audit.files_read = static_cast<std::size_t>(std::ranges::count_if(
      discovery.files,
      [](const project::File& file) { return file.kind != project::FileKind::other; }));
  return audit;
}

}  // namespace tpuport::audit
