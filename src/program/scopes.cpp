#include "program/scopes.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "program/limits.hpp"
#include "program/saved_names.hpp"

namespace tpuport::program {
namespace {

using ast::as;
using ast::is;
using ast::Kind;

std::uint32_t variable_hash(const ast::Node& scope, std::uint32_t name_hash) {
  constexpr std::uint32_t kGoldenRatio = 0x9E3779B1;
  return name_hash + (scope.index * kGoldenRatio);
}

bool opens_scope_for(const ast::Node& child, const ast::Node& start, const ast::Node* grandchild) {
  const ast::Node& parent = *child.parent;
  if (is<ast::Parameter>(&child)) return &child == &start;
  if (const auto* lambda = as<ast::Lambda>(&parent)) return lambda->body == &child;
  if (const auto* comprehension = as_comprehension(&parent)) {
    return grandchild != comprehension->generators.front()->iter;
  }
  return (is<ast::FunctionDef>(&parent) || is<ast::ClassDef>(&parent)) && ast::is_statement(child);
}

/// Whether some children of `node` may be evaluated in another scope than `node` itself.
bool borders_scope(const ast::Node& node) {
  switch (node.kind) {
    case Kind::Module:
    case Kind::FunctionDef:
    case Kind::ClassDef:
    case Kind::Lambda:
    case Kind::Parameter:
    case Kind::ListComp:
    case Kind::SetComp:
    case Kind::DictComp:
    case Kind::GeneratorExp:
    case Kind::Comprehension:
      return true;
    default:
      return false;
  }
}

/// `:=` binds outside the comprehensions that it is in.
const ast::Node* binding_scope(const ast::Node& site, const ast::Node* scope) {
  if (is<ast::NamedExpr>(site.parent)) {
    while (as_comprehension(scope) != nullptr) scope = &scope_of(*scope);
  }
  return scope;
}

ast::Identifiers declared_names(const ast::Node* node) {
  if (const auto* global = as<ast::Global>(node)) return global->names;
  const auto* nonlocal = as<ast::Nonlocal>(node);
  return nonlocal != nullptr ? nonlocal->names : ast::Identifiers();
}

/// The offset from which the binding holds: `x = x + 1` binds only after its right side.
std::uint32_t takes_effect_at(const ast::Node& site) {
  if (is<ast::Parameter>(&site) || is<ast::ExceptHandler>(&site)) return site.range.begin;
  if (!is<ast::Name>(&site)) return site.range.end;
  const ast::Node* owner = site.parent;
  while (as_sequence(owner) != nullptr || is<ast::Starred>(owner)) owner = owner->parent;
  if (const auto* loop = as<ast::For>(owner)) return loop->iter->range.end;
  return is<ast::WithItem>(owner) ? site.range.end : owner->range.end;
}

/// Whether every path to `use` passes `site`, given that `site` is written first.
bool dominates(const ast::Node& site, const ast::Node& use) {
  if (is<ast::Parameter>(&site)) return true;
  const ast::Stmt* statement = &statement_of(site);
  if (is<ast::For>(statement)) return is_within(use, loop_body(*statement));
  if (is<ast::NamedExpr>(site.parent) ||
      !(is<ast::Name>(&site) || ast::is_statement(site) || is<ast::Alias>(&site))) {
    return false;
  }
  while (is<ast::With>(statement->parent)) statement = &statement_of(*statement->parent);
  return is_within(use, block_of(*statement));
}

bool in_other_branch(const ast::Node& site, const ast::Node& use) {
  for (const ast::Node* at = site.parent; at != nullptr; at = at->parent) {
    const auto* branch = as<ast::If>(at);
    if (branch != nullptr && is_within(site, branch->body) && is_within(use, branch->orelse)) {
      return true;
    }
  }
  return false;
}

/// Whether a loop can carry the value from `site` round to `use` without passing `fresh`.
bool carried_by_loop(const ast::Node& site, const ast::Node& use, const ast::Node* fresh) {
  for (const ast::Stmt* loop = loop_of(use); loop != nullptr; loop = loop_of(*loop)) {
    if (fresh != nullptr && is_within(*fresh, *loop)) return false;
    if (is_within(site, *loop)) return true;
  }
  return false;
}

}  // namespace

const ast::Node& scope_of(const ast::Node& node) {
  const ast::Node* below = nullptr;
  const ast::Node* at = &node;
  for (; at->parent != nullptr; below = at, at = at->parent) {
    if (opens_scope_for(*at, node, below)) return *at->parent;
  }
  return *at;
}

std::string_view bound_name(const ast::Node& site) {
  switch (site.kind) {
    case Kind::Name: {
      const auto* name = as<ast::Name>(&site);
      const auto* declaration = as<ast::AnnAssign>(site.parent);
      const bool only_declared = declaration != nullptr && declaration->value == nullptr &&
                                 !is<ast::ClassDef>(declaration->parent);
      const bool binds = name->context == ast::Context::Store && !only_declared;
      return binds && !only_lists_state(*name) ? name->id : "";
    }
    case Kind::Alias: {
      const auto* alias = as<ast::Alias>(&site);
      return alias->asname.empty() ? first_name(alias->name) : alias->asname;
    }
    case Kind::Parameter:
      return as<ast::Parameter>(&site)->name;
    case Kind::FunctionDef:
      return as<ast::FunctionDef>(&site)->name;
    case Kind::ClassDef:
      return as<ast::ClassDef>(&site)->name;
    case Kind::ExceptHandler:
      return as<ast::ExceptHandler>(&site)->name;
    case Kind::MatchAs:
      return as<ast::MatchAs>(&site)->name;
    case Kind::MatchStar:
      return as<ast::MatchStar>(&site)->name;
    case Kind::MatchMapping:
      return as<ast::MatchMapping>(&site)->rest;
    default:
      return {};
  }
}

Scopes::Scopes(const ast::Tree& tree) : tree_(tree), variable_at_(tree.nodes().size()) {
  std::vector<const ast::Node*> scopes(tree.nodes().size());
  std::vector<Binding> written;
  std::vector<Binding> declarations;
  for (const ast::Node* node : tree.nodes().subspan(1)) {
    const ast::Node* scope = scopes[node->index] =
        borders_scope(*node->parent) ? &scope_of(*node) : scopes[node->parent->index];
    if (const std::string_view name = bound_name(*node); !name.empty()) {
      written.push_back({binding_scope(*node, scope), name, node});
    }
    for (const std::string_view name : declared_names(node)) {
      declarations.push_back({scope, name, node});
    }
  }
  group(written);
  for (const Binding& declaration : declarations) apply(declaration, written);
  for (const ast::Node* node : tree.nodes()) {
    if (const auto* name = as<ast::Name>(node)) {
      variable_at_[name->index] = look_up(*scopes[name->index], name->id);
    }
  }
}

/// Moves the bindings that a `global` or `nonlocal` statement is about to the scope that it means.
void Scopes::apply(const Binding& declaration, std::vector<Binding>& written) {
  if (in(*declaration.scope, declaration.name).empty()) return;
  const ast::Node* owner = &tree_.module();
  if (is<ast::Nonlocal>(declaration.site)) {
    const auto outer = visible(*declaration.scope, declaration.name);
    if (outer.empty()) return;
    owner = outer.front().scope;
  }
  for (Binding& binding : written) {
    if (binding.scope == declaration.scope && binding.name == declaration.name) {
      binding.scope = owner;
    }
  }
  group(written);
}

// A counting sort. While it counts, each variable's `first` is that of a binding in written order.
void Scopes::group(const std::vector<Binding>& written) {
  bindings_ = written;
  table_.assign(std::bit_ceil((written.size() * 3 / 2) + 1), 0);
  variables_.assign(1, {});
  variables_.reserve(written.size() + 1);
  std::vector<VariableId> ids(written.size());
  for (std::uint32_t i = 0; i < written.size(); ++i) {
    const std::uint32_t name_hash = hash_of_name(written[i].name);
    VariableId& id = table_[slot_of(*written[i].scope, written[i].name, name_hash)];
    if (id == 0) {
      id = static_cast<VariableId>(variables_.size());
      variables_.push_back({.hash = variable_hash(*written[i].scope, name_hash), .first = i});
    }
    ids[i] = id;
    ++variables_[id].count;
  }
  std::uint32_t end = 0;
  for (Variable& variable : variables_) variable.first = end += variable.count;
  for (std::size_t i = written.size(); i-- > 0;) bindings_[--variables_[ids[i]].first] = written[i];
}

std::size_t Scopes::slot_of(const ast::Node& scope, std::string_view name,
                            std::uint32_t name_hash) const {
  const std::uint32_t hash = variable_hash(scope, name_hash);
  const std::size_t mask = table_.size() - 1;
  for (std::size_t slot = hash & mask;; slot = (slot + 1) & mask) {
    if (table_[slot] == 0) return slot;
    const Variable& variable = variables_[table_[slot]];
    if (variable.hash != hash) continue;
    const Binding& binding = bindings_[variable.first];
    if (binding.scope == &scope && binding.name == name) return slot;
  }
}

Scopes::VariableId Scopes::look_up(const ast::Node& innermost, std::string_view name) const {
  const std::uint32_t hash = hash_of_name(name);
  for (const ast::Node* scope = &innermost;; scope = &scope_of(*scope)) {
    const bool is_seen = scope == &innermost || !is<ast::ClassDef>(scope);
    const VariableId id = is_seen ? table_[slot_of(*scope, name, hash)] : 0;
    if (id != 0 || scope->parent == nullptr) return id;
  }
}

std::span<const Binding> Scopes::in(const ast::Node& scope, std::string_view name) const {
  return bindings_of(table_[slot_of(scope, name, hash_of_name(name))]);
}

std::span<const Binding> Scopes::visible(const ast::Node& where, std::string_view name) const {
  return bindings_of(look_up(scope_of(where), name));
}

std::vector<const ast::Name*> Scopes::names_of(const Binding& binding) const {
  const VariableId id = table_[slot_of(*binding.scope, binding.name, hash_of_name(binding.name))];
  const auto nodes = tree_.subtree(*binding.scope);
  const auto ids = std::span(variable_at_).subspan(binding.scope->index, nodes.size());
  std::vector<const ast::Name*> names;
  for (auto at = ids.begin(); (at = std::find(at, ids.end(), id)) != ids.end(); ++at) {
    names.push_back(as<ast::Name>(nodes[static_cast<std::size_t>(at - ids.begin())]));
  }
  return names;
}

std::vector<const ast::Node*> Scopes::reaching(const ast::Name& use) const {
  const auto bindings = visible(use);
  std::vector<const ast::Node*> sites;
  if (bindings.size() < 2 || bindings.size() > kMaxOrderedBindings ||
      as_comprehension(bindings.front().scope) != nullptr) {
    for (const Binding& binding : bindings) sites.push_back(binding.site);
    return sites;
  }

  // A nested function runs at some time after its definition, so it sees all later bindings too.
  const ast::Node* owner = bindings.front().scope;
  const ast::Node* function =
      is<ast::Module>(owner) || is<ast::ClassDef>(owner) ? function_of(*owner) : owner;
  const ast::Node* point = &use;
  while (function_of(*point) != function && function_of(*point) != nullptr) {
    point = function_of(*point);
  }
  const auto runs_in_order = [&](const Binding& binding) {
    return is<ast::Parameter>(binding.site) || function_of(*binding.site) == function;
  };
  const auto precedes = [&](const Binding& binding) {
    return takes_effect_at(*binding.site) <= point->range.begin;
  };

  const ast::Node* fresh = nullptr;
  for (const Binding& binding : bindings | std::views::reverse) {
    if (runs_in_order(binding) && precedes(binding) && dominates(*binding.site, *point)) {
      fresh = binding.site;
      break;
    }
  }
  for (const Binding& binding : bindings) {
    const ast::Node& site = *binding.site;
    const bool overwritten = fresh != nullptr && site.index < fresh->index;
    const bool arrives =
        precedes(binding) ? !overwritten && !in_other_branch(site, *point) : point != &use;
    if (arrives || !runs_in_order(binding) || carried_by_loop(site, *point, fresh)) {
      sites.push_back(&site);
    }
  }
  return sites;
}

}  // namespace tpuport::program
