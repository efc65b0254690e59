#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "program/index.hpp"

namespace tpuport::program {

/// What an import names: a module of the project, or one from outside it.
struct ModuleName {
  /// For the project, the module's absolute path without ".py"; else its dotted name.
  std::string name;
  bool in_project = false;
};

using FileSet = std::unordered_set<const File*>;

/// Which file each import means, and which files belong to one program.
class Imports {
 public:
  Imports(const Files& files, const std::filesystem::path& root);

  /// `level` counts the leading dots of a relative import.
  [[nodiscard]] ModuleName resolve(const File& from, std::string_view dotted,
                                   unsigned level = 0) const;
  /// The source of a project module; null for a folder without `__init__.py`.
  [[nodiscard]] const File* file(const std::string& module) const;
  [[nodiscard]] bool exists(const std::string& module) const;

  /// What absolute imports take from `package` or from a module in it.
  [[nodiscard]] std::vector<const ast::Alias*> names_from(std::string_view package) const;
  /// The file of the project that the statement imports from, if it is one.
  [[nodiscard]] const File* source_of(const ast::ImportFrom& import) const;
  /// The files that `file` imports with `*`, and those that import it so.
  [[nodiscard]] const std::vector<const File*>& star_imports(const File& file) const;
  [[nodiscard]] const std::vector<const File*>& star_importers(const File& file) const;

  [[nodiscard]] const std::vector<const File*>& imported_by(const File& file) const;
  [[nodiscard]] const std::vector<const File*>& importers_of(const File& file) const;
  /// `files` and all that they import, however indirectly.
  [[nodiscard]] FileSet with_imports(FileSet files) const;
  /// `files` and all that import them, however indirectly.
  [[nodiscard]] FileSet with_importers(FileSet files) const;
  /// Whether a chain of imports, in either direction, joins the two.
  [[nodiscard]] bool connected(const File& one, const File& other) const;

 private:
  struct Links {
    std::vector<const File*> imports;
    std::vector<const File*> importers;
    std::vector<const File*> star_imports;
    std::vector<const File*> star_importers;
    const File* component = nullptr;
  };

  struct ImportedNames {
    std::string_view module;
    ast::Nodes<ast::Alias> names;
  };

  /// The cells whose module a later cell writes again, each with that module's name.
  using Versions = std::vector<std::pair<const File*, std::string>>;

  void add_module(const File& file, Versions& replaced);
  [[nodiscard]] std::string find_search_path(const File& from, std::string_view top) const;
  /// The name of the module at this path, for the imports of `from`.
  [[nodiscard]] std::string name_for(const File& from, std::string module) const;
  void link_imports(const File& file);
  void link(const File& from, const ModuleName& module);
  void link(const File& from, const File* to);
  [[nodiscard]] FileSet closure(FileSet files, bool imports, bool importers) const;

  std::string root_;
  std::unordered_map<std::string, const File*> modules_;
  /// The folders in which a top-level module of that name lies.
  std::unordered_multimap<std::string, std::string> folders_by_name_;
  std::unordered_map<const File*, Links> links_;
  /// By the first name of the module.
  std::unordered_map<std::string_view, std::vector<ImportedNames>> absolute_imports_;
  std::unordered_map<const ast::ImportFrom*, const File*> sources_;
};

}  // namespace tpuport::program
