#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "finding/finding.hpp"
#include "program/program.hpp"

namespace tpuport::rules {

/// The name by which `file` knows `anydevice`, or a free one by which it can import it.
std::string runtime_name(const program::File& file);

/// Whether a stand-in will do for `reference`: it is called, decorates or is handed on, and is not
/// assigned to, inherited from or inspected.
bool is_used_as_function(const program::Program& program, const ast::Expr& reference);

/// Builds one fix out of small edits that leave the user's own text where it is. A `helper` is
/// the name of something in `anydevice`.
class Rewrite {
 public:
  Rewrite(const program::Program& program, const ast::Node& anchor);

  /// "anydevice.helper", as this file must spell it.
  [[nodiscard]] std::string name(std::string_view helper) const;
  [[nodiscard]] std::string_view text(const ast::Node& node) const { return file_->text(node); }

  Rewrite& replace(ast::Range range, std::string text);
  Rewrite& replace(const ast::Node& node, std::string text);
  /// `node` becomes `anydevice.helper`.
  Rewrite& rename(const ast::Expr& node, std::string_view helper);
  /// `node` becomes `anydevice.helper(node)`.
  Rewrite& wrap(const ast::Expr& node, std::string_view helper);
  /// `outer` becomes `prefix inner suffix`, where `inner` is a part of it that stays untouched.
  Rewrite& rebuild(const ast::Expr& outer, const ast::Expr& inner, std::string prefix,
                   std::string suffix);
  /// `x.method(arguments)` becomes `anydevice.helper(x, arguments)`.
  Rewrite& method_to_function(const ast::Call& call, std::string_view helper);
  /// `whole`, such as `a ** b` or `a[b] = c`, becomes `anydevice.helper(operands...)`.
  Rewrite& operands_to_function(const ast::Node& whole,
                                std::initializer_list<const ast::Expr*> operands,
                                std::string_view helper);
  /// `f(arguments)` becomes `anydevice.helper(f, arguments)`.
  Rewrite& call_through(const ast::Call& call, std::string_view helper);
  /// Adds `name=value`, given as `keyword`, after the call's last argument.
  Rewrite& add_keyword(const ast::Call& call, std::string_view keyword);

  /// Makes `word` the first of a list or tuple of strings, in the quotes that they have.
  Rewrite& add_string(const ast::SequenceExpr& strings, std::string_view word);

  /// Each adds one simple statement to the block of `statement`.
  Rewrite& insert_before(const ast::Stmt& statement, std::string_view code);
  Rewrite& insert_after(const ast::Stmt& statement, std::string_view code);

  /// Marks the fix as one that may change results, in a rule whose fixes are `mixed`.
  Rewrite& unsafe();

  /// None if the edits cannot be made where they are, as in code that TorchScript compiles.
  [[nodiscard]] std::optional<finding::Fix> build() const;

 private:
  const program::Program* program_;
  const program::File* file_;
  const ast::Node* anchor_;
  finding::Fix fix_;
  bool possible_ = true;
};

}  // namespace tpuport::rules
