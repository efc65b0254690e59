#include "finding/own_code.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "program/imports.hpp"
#include "program/scripts.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::finding {
namespace {

namespace fs = std::filesystem;
using program::File;
using support::is_one_of;

bool is_vendor_folder(std::string_view name) {
  return is_one_of(support::to_lower(name),
                   {"third_party", "third-party", "thirdparty", "3rdparty", "3rd_party", "vendor",
                    "_vendor", "vendored", "extern", "external", "externals"});
}

bool imports_test_framework(const File& file) {
  const auto is_framework = [](std::string_view module) {
    return is_one_of(module, {"pytest", "unittest", "absl.testing"});
  };
  return std::ranges::any_of(file.all<ast::ImportFrom>(), is_framework, &ast::ImportFrom::module) ||
         std::ranges::any_of(file.all<ast::Import>(), [&](const ast::Import* import) {
           return std::ranges::any_of(import->names, is_framework, &ast::Alias::name);
         });
}

/// The name does not decide: `test_model.py` is as often a script that evaluates a model.
bool is_test_module(const File& file) {
  const std::string name = file.stored_at().filename();
  if (name == "conftest.py") return true;
  if (!name.starts_with("test") && !name.ends_with("_test.py")) return false;
  const auto is_test = [](const ast::FunctionDef* function) {
    return function->name.starts_with("test_");
  };
  return imports_test_framework(file) ||
         (!program::can_be_run(file) && std::ranges::any_of(file.all<ast::FunctionDef>(), is_test));
}

bool lies_among_tests(const fs::path& path, const fs::path& root) {
  return std::ranges::any_of(path.lexically_relative(root.parent_path()), [](const fs::path& name) {
    return is_one_of(name.native(), {"tests", "test"});
  });
}

}  // namespace

OwnCode::OwnCode(const program::Sources& sources, std::span<const fs::path> paths)
    : root_(sources.root), named_(paths) {
  find_tests(sources.files);
  if (const auto own = own_among(sources.files); own.size() < sources.files.size())
    find_imported(own, program::Imports(sources.files, root_));
}

OwnCode::OwnCode(const program::Program& program, std::span<const fs::path> paths)
    : root_(program.root()), named_(paths) {
  find_tests(program.files());
  if (const auto own = own_among(program.files()); own.size() < program.files().size())
    find_imported(own, program.imports());
}

void OwnCode::find_tests(const program::Files& files) {
  for (const auto& file : files) {
    if (!is_test_module(*file)) continue;
    tests_.insert(file->stored_at());
    for (fs::path up = file->stored_at(); up.has_relative_path(); up = up.parent_path()) {
      if (up.filename() == "test") tests_.insert(up);
    }
  }
}

program::FileSet OwnCode::own_among(const program::Files& files) const {
  program::FileSet own;
  for (const auto& file : files) {
    if (!part_holding(file->stored_at())) own.insert(file.get());
  }
  return own;
}

void OwnCode::find_imported(const program::FileSet& own, const program::Imports& imports) {
  program::FileSet reached = own;
  // Importing `a.b` also runs `a/__init__.py`, which may import more.
  for (std::size_t before = 0; before != reached.size();) {
    before = reached.size();
    for (const File* file : imports.with_imports(reached)) {
      reached.insert(file);
      for (fs::path up = file->path().parent_path(); imports.file(up) != nullptr;
           up = up.parent_path())
        reached.insert(imports.file(up));
    }
  }
  for (const File* file : reached) {
    if (!own.contains(file)) imported_.insert(file->stored_at());
  }
}

bool OwnCode::is_repository(const std::string& folder) const {
  const auto [known, is_new] = repositories_.try_emplace(folder);
  if (std::error_code ignored; is_new) known->second = fs::exists(folder + "/.git", ignored);
  return known->second;
}

std::optional<OwnCode::Part> OwnCode::part_holding(const std::string& file) const {
  std::string_view top = named_.nearest(file);
  if (top.empty()) top = root_.native();
  // What the program imports is no test, whatever its name.
  const auto can_be_test = [&] {
    return !imported_.contains(file) && !lies_among_tests(top, root_);
  };
  for (std::size_t start = top.size(), end = 0; start < file.size(); start = end) {
    end = file.find('/', start + 1);
    std::string path = file.substr(0, end);
    const std::string_view name = std::string_view(file).substr(start + 1, end - start - 1);
    const bool is_folder = end != std::string::npos;
    if (is_folder && is_repository(path)) {
      const bool is_clone = fs::is_directory(path + "/.git");
      return Part{std::move(path),
                  is_clone ? "it is another git repository" : "it is a git submodule"};
    }
    if (is_folder && is_vendor_folder(name)) {
      // A submodule there is named as one, since its changes need a commit of their own.
      const std::size_t next = file.find('/', end + 1);
      if (next != std::string::npos && is_repository(file.substr(0, next))) continue;
      return Part{std::move(path), "it holds vendored code"};
    }
    if (((is_folder && name == "tests") || tests_.contains(path)) && can_be_test())
      return Part{std::move(path), "it holds tests"};
  }
  return std::nullopt;
}

bool OwnCode::holds(const fs::path& file) const {
  return !part_holding(support::absolute_path(file));
}

std::vector<project::SkippedFile> OwnCode::set_aside(std::vector<Finding>& findings) const {
  struct Tally {
    std::string_view description;
    std::size_t findings = 0;
    bool is_imported = false;
  };
  std::map<std::string, Tally> tallies;
  std::vector<Finding> kept;
  for (Finding& found : findings) {
    const std::string file = support::absolute_path(found.location.path);
    if (const auto part = part_holding(file)) {
      Tally& tally = tallies.try_emplace(part->path, Tally{part->description}).first->second;
      ++tally.findings;
      if (!imported_.contains(file)) continue;
      tally.is_imported = true;
      found.fix.reset();
    }
    kept.push_back(std::move(found));
  }
  findings = std::move(kept);

  std::vector<project::SkippedFile> skipped;
  skipped.reserve(tallies.size());
  for (const auto& [path, tally] : tallies) {
    skipped.push_back(
        {support::display_path(path),
         fmt::format("{}, with {}{}", tally.description,
                     support::count_of(tally.findings, "finding"),
                     tally.is_imported ? ", and your code imports it; name it to let `port` edit it"
                                       : "; name it to include it")});
  }
  return skipped;
}

}  // namespace tpuport::finding
