#include "program/imports.hpp"

#include <algorithm>
#include <utility>

#include "program/library.hpp"

namespace tpuport::program {
namespace {

std::string_view parent_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string join(std::string_view folder, std::string_view dotted) {
  std::string path(folder);
  if (dotted.empty()) return path;
  path += '/';
  for (const char c : dotted) path += c == '.' ? '/' : c;
  return path;
}

/// A module that a notebook writes replaces the one on disk, for that notebook alone. So its name
/// begins with the notebook's path, and two slashes part the two.
std::string as_seen_by(const File& file, std::string_view module) {
  return file.notebook() ? (file.stored_at().native() + '/').append(module) : std::string(module);
}

std::string on_disk(const std::string& module) {
  const std::size_t slashes = module.find("//");
  return slashes == std::string::npos ? module : module.substr(slashes + 1);
}

}  // namespace

Imports::Imports(const Files& files, const std::filesystem::path& root) : root_(root.native()) {
  Versions replaced;
  for (const auto& file : files) {
    links_.try_emplace(file.get());
    add_module(*file, replaced);
  }
  for (const auto& [module, source] : modules_) {
    const std::string folder(parent_of(module));
    if (source != nullptr && !source->notebook() && file(folder) == nullptr) {
      folders_by_name_.emplace(module.substr(folder.size() + 1), folder);
    }
  }
  for (const auto& file : files) link_imports(*file);
  for (const auto& [version, module] : replaced) {
    for (const File* importer : importers_of(*file(module))) link(*importer, version);
  }
  for (const auto& file : files) {
    if (links_.at(file.get()).component != nullptr) continue;
    for (const File* member : closure({file.get()}, true, true)) {
      links_.at(member).component = file.get();
    }
  }
}

void Imports::add_module(const File& file, Versions& replaced) {
  const std::string& path = file.path().native();
  if (!path.ends_with(".py")) return;
  std::string_view module = std::string_view(path).substr(0, path.rfind('.'));
  if (module.ends_with("/__init__")) module = parent_of(module);
  const File* earlier = std::exchange(modules_[as_seen_by(file, module)], &file);
  if (earlier != nullptr && file.notebook())
    replaced.emplace_back(earlier, as_seen_by(file, module));
  while (module.size() > root_.size()) {
    module = parent_of(module);
    if (!modules_.try_emplace(as_seen_by(file, module), nullptr).second) break;
  }
}

/// Python's path is not in the source, so this tries what scripts rely on: their own folder, the
/// folders above it, a `src` layout, and last the only module of that name anywhere.
std::string Imports::find_search_path(const File& from, std::string_view top) const {
  for (std::string_view folder = parent_of(from.path().native());
       !folder.empty() && folder.size() >= root_.size(); folder = parent_of(folder)) {
    const auto found = modules_.find(name_for(from, join(folder, top)));
    // A script named like the library that it imports does not mean itself; a package does.
    if (found != modules_.end() && (found->second != &from || from.path().stem() == "__init__"))
      return std::string(folder);
  }
  if (exists(join(root_ + "/src", top))) return root_ + "/src";
  const std::string name(top);
  return folders_by_name_.count(name) == 1 ? folders_by_name_.find(name)->second : "";
}

ModuleName Imports::resolve(const File& from, std::string_view dotted, unsigned level) const {
  if (last_name(dotted) == kRuntimePackage) return {std::string(kRuntimePackage), false};
  if (level > 0) {
    std::string_view folder = from.path().native();
    for (unsigned up = 0; up < level; ++up) folder = parent_of(folder);
    return {name_for(from, join(folder, dotted)), true};
  }
  const std::string_view top = first_name(dotted);
  const std::string folder = is_known_library(top) ? "" : find_search_path(from, top);
  if (folder.empty()) return {std::string(dotted), false};
  return {name_for(from, join(folder, dotted)), true};
}

std::string Imports::name_for(const File& from, std::string module) const {
  if (!from.notebook()) return module;
  std::string written = as_seen_by(from, module);
  return modules_.contains(written) ? written : module;
}

bool Imports::exists(const std::string& module) const {
  return modules_.contains(module) || modules_.contains(on_disk(module));
}

const File* Imports::file(const std::string& module) const {
  const auto found = modules_.find(module);
  if (found != modules_.end() && found->second != nullptr) return found->second;
  return module.contains("//") ? file(on_disk(module)) : nullptr;
}

void Imports::link_imports(const File& file) {
  for (const auto* import : file.all<ast::Import>()) {
    for (const ast::Alias* const& alias : import->names) {
      absolute_imports_[first_name(alias->name)].push_back({alias->name, {&alias, 1}});
      link(file, resolve(file, alias->name));
    }
  }
  for (const auto* import : file.all<ast::ImportFrom>()) {
    if (import->level == 0) {
      absolute_imports_[first_name(import->module)].push_back({import->module, import->names});
    }
    const ModuleName module = resolve(file, import->module, import->level);
    if (!module.in_project) continue;
    link(file, module);
    const File* source = this->file(module.name);
    if (source != nullptr) sources_.emplace(import, source);
    if (source != nullptr && import->names.front()->name == "*") {
      links_.at(&file).star_imports.push_back(source);
      links_.at(source).star_importers.push_back(&file);
    } else if (source == nullptr || source->path().native().ends_with("/__init__.py")) {
      for (const auto* alias : import->names) link(file, {join(module.name, alias->name), true});
    }
  }
}

void Imports::link(const File& from, const ModuleName& module) {
  if (module.in_project) link(from, file(module.name));
}

void Imports::link(const File& from, const File* to) {
  auto& imports = links_.at(&from).imports;
  if (to == nullptr || to == &from || std::ranges::find(imports, to) != imports.end()) return;
  imports.push_back(to);
  links_.at(to).importers.push_back(&from);
}

std::vector<const ast::Alias*> Imports::names_from(std::string_view package) const {
  const auto found = absolute_imports_.find(first_name(package));
  if (found == absolute_imports_.end()) return {};
  std::vector<const ast::Alias*> all;
  for (const auto& [module, names] : found->second) {
    if (is_in_package(module, package)) all.insert(all.end(), names.begin(), names.end());
  }
  return all;
}

const File* Imports::source_of(const ast::ImportFrom& import) const {
  const auto found = sources_.find(&import);
  return found != sources_.end() ? found->second : nullptr;
}

const std::vector<const File*>& Imports::star_imports(const File& file) const {
  return links_.at(&file).star_imports;
}

const std::vector<const File*>& Imports::star_importers(const File& file) const {
  return links_.at(&file).star_importers;
}

const std::vector<const File*>& Imports::imported_by(const File& file) const {
  return links_.at(&file).imports;
}

const std::vector<const File*>& Imports::importers_of(const File& file) const {
  return links_.at(&file).importers;
}

FileSet Imports::closure(FileSet files, bool imports, bool importers) const {
  std::vector<const File*> pending(files.begin(), files.end());
  const auto add = [&](const std::vector<const File*>& neighbours) {
    for (const File* neighbour : neighbours) {
      if (files.insert(neighbour).second) pending.push_back(neighbour);
    }
  };
  while (!pending.empty()) {
    const Links& links = links_.at(pending.back());
    pending.pop_back();
    if (imports) add(links.imports);
    if (importers) add(links.importers);
  }
  return files;
}

FileSet Imports::with_imports(FileSet files) const {
  return closure(std::move(files), true, false);
}

FileSet Imports::with_importers(FileSet files) const {
  return closure(std::move(files), false, true);
}

bool Imports::connected(const File& one, const File& other) const {
  return links_.at(&one).component == links_.at(&other).component;
}

}  // namespace tpuport::program
