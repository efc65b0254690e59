#include "program/references.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "program/classes.hpp"
#include "program/program.hpp"

namespace tpuport::program {
namespace {

using ast::as;

using Tag = Referent::Tag;
using Uses = std::vector<const ast::Expr*>;

/// Finding users in other files is only worth its cost for names that are not everywhere.
constexpr std::size_t kMaxImportedUses = 400;

template <class T>
bool is_read(const T& expression) {
  const auto* update = as<ast::AugAssign>(expression.parent);
  return expression.context == ast::Context::Load ||
         (update != nullptr && update->target == &expression);
}

/// Whether the file has one plain `__all__`, which keeps `name` from those that import `*`.
bool is_left_out_of_all(const File& file, std::string_view name) {
  const auto lists = file.scopes().in(file.module(), "__all__");
  const auto* assignment =
      lists.size() == 1 ? as<ast::Assign>(lists.front().site->parent) : nullptr;
  const auto* list = assignment != nullptr ? as_sequence(assignment->value) : nullptr;
  // A second mention may be `__all__.append(...)`.
  return list != nullptr &&
         std::ranges::none_of(
             list->elements,
             [&](const ast::Expr* item) { return string_literal(item).value_or(name) == name; }) &&
         file.scopes().names_of(lists.front()).size() == 1;
}

class UseFinder {
 public:
  explicit UseFinder(const Program& program, std::size_t enough = SIZE_MAX)
      : program_(program), enough_(enough) {}

  void add_binding(const ast::Node& site) {
    if (uses_.size() >= enough_ || !seen_.insert(&site).second) return;
    const File& file = program_.file_of(site);
    const std::string_view name = bound_name(site);
    const auto bindings = file.scopes().visible(site, name);
    if (bindings.empty()) return;
    std::ranges::copy(file.scopes().reached_from(site), std::back_inserter(uses_));
    if (bindings.front().scope == &file.module()) add_exported(file, name);
  }

  Uses take() { return std::move(uses_); }

 private:
  void add_exported(const File& file, std::string_view name) {
    const Imports& imports = program_.imports();
    if (uses_.size() >= enough_ || imports.importers_of(file).empty()) return;
    for (const ast::Alias* alias : possible_imports(file, name)) {
      const auto* import = as<ast::ImportFrom>(alias->parent);
      if (import != nullptr && imports.source_of(*import) == &file) add_binding(*alias);
    }
    if (!imports.star_importers(file).empty() && !is_left_out_of_all(file, name)) {
      for (const File* importer : imports.star_importers(file)) add_starred(*importer, name);
    }
    const auto& accesses = accesses_of(name);
    if (const auto found = accesses.find(&file); found != accesses.end()) {
      uses_.insert(uses_.end(), found->second.begin(), found->second.end());
    }
  }

  /// A file may have thousands of importers, and so may a name, but seldom both.
  [[nodiscard]] std::vector<const ast::Alias*> possible_imports(const File& file,
                                                                std::string_view name) const {
    constexpr std::size_t kFewImporters = 16;
    const auto& importers = program_.imports().importers_of(file);
    if (importers.size() > kFewImporters)
      return program_.index().named<ast::Alias>(name, kMaxImportedUses);
    std::vector<const ast::Alias*> aliases;
    for (const File* importer : importers) {
      std::ranges::copy(importer->named<ast::Alias>(importer->module(), name),
                        std::back_inserter(aliases));
    }
    return aliases;
  }

  /// Every `module.name`, by the file of that module.
  const std::unordered_map<const File*, Uses>& accesses_of(std::string_view name) {
    const auto [entry, is_new] = accesses_.try_emplace(name);
    auto& accesses = entry->second;
    if (!is_new) return accesses;
    for (const auto* access : program_.index().named<ast::Attribute>(name, kMaxImportedUses)) {
      if (!is_read(*access) || !program_.starts_at_import(*access->value)) continue;
      for (const Referent& module : program_.value(*access->value).referents()) {
        if (module.tag != Tag::project_module) continue;
        accesses[program_.imports().file(std::string(module.name))].push_back(access);
      }
    }
    return accesses;
  }

  void add_starred(const File& importer, std::string_view name) {
    if (!starred_.emplace(&importer, name).second) return;
    for (const auto* use : importer.all<ast::Name>()) {
      if (importer.scopes().visible(*use).empty() && use->id == name) uses_.push_back(use);
    }
    if (importer.scopes().in(importer.module(), name).empty()) add_exported(importer, name);
  }

  const Program& program_;
  std::size_t enough_;
  Uses uses_;
  std::unordered_map<std::string_view, std::unordered_map<const File*, Uses>> accesses_;
  std::unordered_set<const ast::Node*> seen_;
  std::set<std::pair<const File*, std::string_view>> starred_;
};

/// Expressions that end in `last`: attributes, and the uses of imports.
Uses spelled(const Program& program, std::string_view last) {
  UseFinder finder(program);
  for (const auto* alias : program.index().named<ast::Alias>(last)) finder.add_binding(*alias);
  Uses found = finder.take();
  std::erase_if(found, [&](const ast::Expr* use) { return mentioned_name(*use) == last; });
  std::ranges::copy(program.index().named<ast::Attribute>(last), std::back_inserter(found));
  return found;
}

}  // namespace

Uses uses_of_binding(const Program& program, const ast::Node& site, std::size_t enough) {
  UseFinder finder(program, enough);
  finder.add_binding(site);
  return finder.take();
}

bool may_be_same_object(const Program& program, const Value& one, const Value& other) {
  if (one.referents().empty() || other.referents().empty()) {
    return !other.may_be(kTensor) && other.may_be(Trait::unknown | Trait::config);
  }
  for (const Referent& first : one.referents()) {
    for (const Referent& second : other.referents()) {
      const bool both_instances = first.tag == Tag::instance && second.tag == Tag::instance;
      if (first == second ||
          (both_instances && program.classes().related(*as<ast::ClassDef>(first.node),
                                                       *as<ast::ClassDef>(second.node)))) {
        return true;
      }
    }
  }
  return other.may_be(Trait::unknown) && !other.may_be(Tag::instance);
}

Uses uses_of_attribute(const Program& program, const ast::Attribute& store) {
  const Value owner = program.value(*store.value);
  const File& home = program.file_of(store);
  const auto may_read_it = [&](const Program& slice, const ast::Attribute& access) {
    return is_read(access) && slice.imports().connected(home, slice.file_of(access)) &&
           may_be_same_object(slice, owner, slice.value(*access.value));
  };
  const auto uses = program.filter(program.index().named<ast::Attribute>(store.attr), may_read_it);
  return {uses.begin(), uses.end()};
}

Uses references_to(const Program& program, Words dotted_names) {
  Uses references;
  std::unordered_set<std::string_view> searched;
  for (const std::string_view dotted : dotted_names) {
    if (!searched.insert(last_name(dotted)).second) continue;
    for (const ast::Expr* candidate : spelled(program, last_name(dotted))) {
      if (is_one_of(program.qualified_name(*candidate), dotted_names)) {
        references.push_back(candidate);
      }
    }
  }
  return references;
}

std::vector<const ast::Call*> calls_to(const Program& program, Words dotted_names) {
  std::vector<const ast::Call*> calls;
  for (const ast::Expr* reference : references_to(program, dotted_names)) {
    if (const ast::Call* call = call_of(*reference)) calls.push_back(call);
  }
  return calls;
}

Uses references_into(const Program& program, std::string_view package) {
  UseFinder finder(program);
  for (const ast::Alias* alias : program.imports().names_from(package)) finder.add_binding(*alias);
  Uses starts = finder.take();
  std::ranges::copy(references_to(program, {package}), std::back_inserter(starts));

  Uses references;
  std::unordered_set<const ast::Expr*> seen;
  for (const ast::Expr* reference : starts) {
    while (const auto* longer = as<ast::Attribute>(reference->parent)) reference = longer;
    if (is_in_package(program.qualified_name(*reference), package) &&
        seen.insert(reference).second) {
      references.push_back(reference);
    }
  }
  return references;
}

}  // namespace tpuport::program
