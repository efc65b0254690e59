#include "program/scopes.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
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

/// The function in which the statements of `scope` run; null at the top level.
const ast::Node* function_owning(const ast::Node& scope) {
  return is<ast::Module>(&scope) || is<ast::ClassDef>(&scope) ? function_of(scope) : &scope;
}

std::vector<const ast::Node*> sites_of(std::span<const Binding> bindings) {
  const auto sites = bindings | std::views::transform(&Binding::site);
  return {sites.begin(), sites.end()};
}

/// Of the variable's value; listing it as a loop's state does not count.
bool is_read(const ast::Name& name) {
  const auto* update = as<ast::AugAssign>(name.parent);
  return (name.context == ast::Context::Load || (update != nullptr && update->target == &name)) &&
         !only_lists_state(name);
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
  declared_.insert(declaration.name);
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

std::span<const ast::Name* const> Scopes::names_of(const Binding& binding) const {
  std::call_once(are_names_listed_, [this] {
    name_starts_.resize(variables_.size() + 1);
    for (const VariableId id : variable_at_) name_starts_[id] += id != 0 ? 1 : 0;
    std::partial_sum(name_starts_.begin(), name_starts_.end(), name_starts_.begin());
    names_.resize(name_starts_.back());
    for (std::size_t i = variable_at_.size(); i-- > 0;) {
      const VariableId id = variable_at_[i];
      if (id != 0) names_[--name_starts_[id]] = as<ast::Name>(tree_.nodes()[i]);
    }
  });
  const VariableId id = table_[slot_of(*binding.scope, binding.name, hash_of_name(binding.name))];
  return std::span(names_).subspan(name_starts_[id], name_starts_[id + 1] - name_starts_[id]);
}

std::vector<const ast::Name*> Scopes::reached_from(const ast::Node& site) const {
  const auto bindings = visible(site, bound_name(site));
  if (bindings.empty()) return {};
  const auto names = names_of(bindings.front());
  if (bindings.size() == 1) {
    Names reads;
    const auto is_reached = [&](auto* name) { return bindings[0].site == &site && is_read(*name); };
    std::ranges::copy_if(names, std::back_inserter(reads), is_reached);
    return reads;
  }
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = reached_.try_emplace(bindings.data());
  Reached& reached = entry->second;
  for (const ast::Name* name : names.first(is_new ? names.size() : 0)) {
    if (!is_read(*name)) continue;
    if (const auto sites = ordered_sites(*name)) {
      for (const ast::Node* from : *sites) reached.by_site[from].push_back(name);
    } else {
      reached.by_any.push_back(name);
    }
  }
  Names all;
  std::ranges::merge(reached.by_site[&site], reached.by_any, std::back_inserter(all), {},
                     &ast::Node::index, &ast::Node::index);
  return all;
}

std::span<const ast::Name* const> Scopes::reads_in_functions(const Binding& binding) const {
  const auto names = names_of(binding);
  if (names.empty()) return {};
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = reads_in_functions_.try_emplace(names.data());
  const ast::Node* own = function_owning(*binding.scope);
  for (const ast::Name* name : names.first(is_new ? names.size() : 0)) {
    if (function_of(*name) != own && is_read(*name)) entry->second.push_back(name);
  }
  return entry->second;
}

std::span<const ast::Node* const> Scopes::spelling(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = spelling_.try_emplace(std::string(name));
  if (is_new && tree_.source().text().contains(name)) {
    std::ranges::copy_if(tree_.nodes(), std::back_inserter(entry->second), [&](auto* node) {
      return is<ast::Name>(node) ? as<ast::Name>(node)->id == name : bound_name(*node) == name;
    });
  }
  return entry->second;
}

std::vector<const ast::Node*> Scopes::reaching(const ast::Name& use) const {
  if (auto sites = ordered_sites(use)) return *std::move(sites);
  return sites_of(visible(use));
}

std::optional<std::vector<const ast::Node*>> Scopes::ordered_sites(const ast::Name& use) const {
  auto bindings = visible(use);
  if (bindings.size() < 2 || as_comprehension(bindings.front().scope) != nullptr) {
    return sites_of(bindings);
  }

  // A nested function runs at some time after its definition, so it sees all later bindings too.
  const ast::Node* function = function_owning(*bindings.front().scope);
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

  const auto first_after = [&](std::uint32_t offset) {
    return std::ranges::partition_point(
        bindings, [&](const Binding& binding) { return binding.site->range.begin <= offset; });
  };

  const std::span earlier(bindings.begin(), first_after(point->range.begin));
  const auto nearest = earlier.last(std::min(earlier.size(), kMaxOrderedBindings));
  const auto latest = std::find_if(nearest.rbegin(), nearest.rend(), [&](const Binding& binding) {
    return runs_in_order(binding) && precedes(binding) && dominates(*binding.site, *point);
  });
  const ast::Node* fresh = latest != nearest.rend() ? latest->site : nullptr;
  // Without a function that assigns it, what comes before `fresh` or after all loops cannot arrive.
  if (!declared_.contains(use.id)) {
    const ast::Node* outermost = point;
    for (const ast::Stmt* loop = loop_of(*point); loop != nullptr; loop = loop_of(*loop)) {
      outermost = loop;
    }
    bindings = {fresh != nullptr ? std::prev(latest.base()) : bindings.begin(),
                point == &use ? first_after(outermost->range.end) : bindings.end()};
  }
  if (bindings.size() > kMaxOrderedBindings) return std::nullopt;

  std::vector<const ast::Node*> sites;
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
