#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "program/value.hpp"

namespace tpuport::program {

class File;
class Program;
struct CallSite;
struct ModuleName;

/// The expression that spells a CUDA device with `text`: the literal itself, or the f-string,
/// `%`, `+` or `format` around it that adds an index. Null if `text` is no such name.
const ast::Expr* cuda_spelling(const ast::Constant& text);

/// The attribute under which argparse stores the flag that `add_argument` declares.
std::string flag_destination(const ast::Call& add_argument);

/// Infers what expressions evaluate to, on demand, across functions and files.
///
/// Its parts are in values.cpp (expressions), values_bindings.cpp (names and parameters),
/// values_members.cpp (attributes and elements) and values_calls.cpp (results of calls).
class Values {
 public:
  explicit Values(const Program& program);

  /// The value of an expression, or the one that a binding site or stored attribute receives.
  [[nodiscard]] Value of(const ast::Node& node) const;
  [[nodiscard]] Value attribute(const Value& owner, std::string_view name) const;
  /// An item of a container or iterable; the one at `position` if that is known.
  [[nodiscard]] Value element(const Value& container, std::optional<long> position = {}) const;

 private:
  using Tag = Referent::Tag;
  static constexpr std::size_t kSettled = static_cast<std::size_t>(-1);

  struct Entry {
    Value value;
    /// The outermost evaluation still under way on which `value` depends.
    std::size_t pending_depth = kSettled;
  };

  std::uint32_t& slot_of(const ast::Node& node) const;
  Value evaluate(const ast::Node& node) const;
  Value of_operation(const ast::Node& node) const;
  Value of_arithmetic(const ast::Expr& left, const ast::Expr& right, ast::BinaryOperator op) const;
  Value of_comparison(const ast::Compare& comparison) const;

  Value of_name(const ast::Name& name) const;
  Value of_global(const File& file, std::string_view name) const;
  Value of_target(const ast::Node& target) const;
  Value of_alias(const ast::Alias& alias) const;
  Value of_module(const ModuleName& module) const;
  Value of_parameter(const ast::Parameter& parameter) const;
  Value of_declared_type(const ast::Expr& annotation) const;
  Value with_shown_traits(Value value, const ast::Expr& variable) const;
  std::optional<std::pair<const ast::Node*, std::string_view>> variable_key(
      const ast::Expr& variable) const;

  Value of_attribute(const ast::Attribute& access) const;
  Value of_subscript(const ast::Subscript& access) const;
  Value member(const Referent& owner, std::string_view name) const;
  Value module_member(std::string_view module, std::string_view name) const;
  Value class_member(const Referent& owner, std::string_view name) const;
  Value stored_from_outside(const Referent& owner, std::string_view name) const;
  Value flag_value(const ast::Node& parse_call, std::string_view name) const;
  Value container_element(const ast::Node& container, std::optional<long> position) const;
  Value row_element(const ast::Call& call, std::optional<long> position) const;

  Value of_call(const ast::Call& call) const;
  Value returned_by(const ast::Node& function, const CallSite* site = nullptr) const;
  Value of_result(const ast::Expr& result, const CallSite* site) const;
  Value result_of(const Referent& callee, const ast::Call& call) const;
  Value external_result(std::string_view name, const ast::Call& call) const;
  std::optional<Value> builtin_result(std::string_view name, const ast::Call& call) const;
  std::optional<Value> method_result(const ast::Call& call) const;
  Value tensor_function_result(std::string_view name, const ast::Call& call) const;
  Value tensor_method_result(const Value& tensor, const ast::Call& call) const;
  Value prepared(const ast::Expr& given) const;
  Value moved(const Value& object, const ast::Expr* destination) const;
  Value computed_from_arguments(const ast::Call& call) const;
  Value external(std::string name) const;
  Value external_member(std::string_view owner, std::string_view name) const;
  std::string_view intern(std::string text) const;

  const Program& program_;
  /// For a run of nodes, 1 more than the position of each one's entry; 0 if it has none.
  using Page = std::array<std::uint32_t, 64>;
  /// For each file, where its runs begin in `page_table_`.
  std::vector<std::size_t> first_pages_;
  /// A page is made when it is first needed, since most code is never asked about.
  mutable std::vector<Page*> page_table_;
  mutable std::deque<Page> pages_;
  mutable std::deque<Entry> entries_;
  mutable std::vector<const ast::Node*> provisional_;
  mutable std::size_t depth_ = 0;
  mutable std::size_t pending_depth_ = kSettled;
  mutable std::unordered_set<std::string> names_;
  /// By the interned name of the owner, then the member's name.
  mutable std::unordered_map<const char*, std::unordered_map<std::string_view, Value>>
      external_members_;
  /// The sites that `import *` brings into a file under a name.
  mutable std::map<std::pair<const File*, std::string_view>, std::vector<const ast::Node*>>
      starred_;
  /// By the scope or class of a variable, then its name.
  mutable std::optional<std::unordered_map<const ast::Node*, std::map<std::string_view, Trait>>>
      shown_;
};

/// The traits of a tensor computed from operands with these traits.
Trait computed_tensor(Trait operands);

}  // namespace tpuport::program
