#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "program/syntax.hpp"
#include "python/tree.hpp"

namespace tpuport::program {

/// One place that gives a name a value.
struct Binding {
  /// A module, class, function, lambda or comprehension.
  const ast::Node* scope = nullptr;
  std::string_view name;
  /// A stored name, a parameter, an alias, a definition, a handler or a pattern.
  const ast::Node* site = nullptr;
};

/// The scope in which `node` is evaluated.
const ast::Node& scope_of(const ast::Node& node);

/// The name that `site` binds; empty if it binds none.
std::string_view bound_name(const ast::Node& site);

/// Which bindings a name in one file refers to, by Python's scoping rules. Every name is resolved
/// at once, while the tree is still in the processor's cache.
class Scopes {
 public:
  /// The tree must stay where it is.
  explicit Scopes(const ast::Tree& tree);

  /// The bindings of `name` in exactly this scope, in the order they are written.
  [[nodiscard]] std::span<const Binding> in(const ast::Node& scope, std::string_view name) const;
  /// All bindings of the variable that `name` means at `where`.
  [[nodiscard]] std::span<const Binding> visible(const ast::Node& where,
                                                 std::string_view name) const;
  [[nodiscard]] std::span<const Binding> visible(const ast::Name& name) const {
    return bindings_of(variable_at_[name.index]);
  }
  /// The sites whose value `use` may see. It errs towards too many.
  [[nodiscard]] std::vector<const ast::Node*> reaching(const ast::Name& use) const;
  /// Every name, read or written, that means the variable of `binding`.
  [[nodiscard]] std::span<const ast::Name* const> names_of(const Binding& binding) const;
  /// Those of them that may read the value from `site`, which binds that variable.
  [[nodiscard]] std::vector<const ast::Name*> reached_from(const ast::Node& site) const;
  /// Those of them that read it from a function inside its scope.
  [[nodiscard]] std::span<const ast::Name* const> reads_in_functions(const Binding& binding) const;
  /// Every node that binds `name` or is that name, in any scope, in the order of their indices.
  [[nodiscard]] std::span<const ast::Node* const> spelling(std::string_view name) const;

 private:
  /// A position in `variables_`. The first stands for every name that the file does not bind.
  using VariableId = std::uint32_t;

  struct Variable {
    /// Of its scope and name.
    std::uint32_t hash = 0;
    /// Its slice of `bindings_`.
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  using Names = std::vector<const ast::Name*>;

  /// The inverse of `reaching`, for one variable.
  struct Reached {
    std::unordered_map<const ast::Node*, Names> by_site;
    /// The names that too many sites reach.
    Names by_any;
  };

  /// `reaching`, or none if there are too many sites to tell apart.
  [[nodiscard]] std::optional<std::vector<const ast::Node*>> ordered_sites(
      const ast::Name& use) const;
  [[nodiscard]] std::span<const Binding> bindings_of(VariableId id) const {
    return std::span(bindings_).subspan(variables_[id].first, variables_[id].count);
  }
  /// Where in `table_` the variable is, or would be.
  [[nodiscard]] std::size_t slot_of(const ast::Node& scope, std::string_view name,
                                    std::uint32_t name_hash) const;
  [[nodiscard]] VariableId look_up(const ast::Node& innermost, std::string_view name) const;
  void group(const std::vector<Binding>& written);
  void apply(const Binding& declaration, std::vector<Binding>& written);

  const ast::Tree& tree_;
  /// By variable, then position.
  std::vector<Binding> bindings_;
  std::vector<Variable> variables_;
  /// A hash table with open addressing; 0 marks a free slot.
  std::vector<VariableId> table_;
  /// For each node that is a name.
  std::vector<VariableId> variable_at_;
  /// The names that a function assigns under `global` or `nonlocal`.
  std::unordered_set<std::string_view> declared_;

  // Worked out when first asked for, which may be from several threads.
  mutable std::once_flag are_names_listed_;
  /// By variable, then position.
  mutable Names names_;
  mutable std::vector<std::uint32_t> name_starts_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<const Binding*, Reached> reached_;
  mutable std::unordered_map<const ast::Name* const*, Names> reads_in_functions_;
  mutable std::unordered_map<std::string, std::vector<const ast::Node*>> spelling_;
};

}  // namespace tpuport::program
