#include "rules/liveness.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

#include "program/saved_names.hpp"

namespace tpuport::rules {
namespace {

using namespace program;
using ast::as;
using ast::is;

/// Whether the variable is live where each way out of a block leads.
struct Exits {
  bool end = false;
  bool on_break = false;
  bool on_continue = false;
};

/// The nodes are in the order of their indices, in which a subtree is one stretch.
bool holds_any(const ast::Node& code, const std::vector<const ast::Node*>& nodes) {
  const auto first = std::ranges::lower_bound(nodes, code.index, {}, &ast::Node::index);
  return first != nodes.end() && is_within(**first, code);
}

/// Walks one function backwards, for one variable.
class Liveness {
 public:
  Liveness(const File& file, const ast::Stmt& loop, std::span<const Binding> variable)
      : loop_(loop), variable_(variable) {
    for (const ast::Name* name : file.scopes().names_of(variable.front())) {
      const bool reads = name->context != ast::Context::Store || is<ast::AugAssign>(name->parent);
      if (reads && !only_lists_state(*name)) reads_.push_back(name);
    }
    for (const Binding& binding : variable) {
      // An assignment inside an expression may be skipped, so it does not count.
      if (!is<ast::NamedExpr>(binding.site->parent)) sites_.push_back(binding.site);
    }
    std::ranges::sort(sites_, {}, &ast::Node::index);
    is_new_in_loop_ = std::ranges::none_of(
        variable, [&](const Binding& binding) { return binding.site->index < loop.index; });
  }

  bool at(LoopPoint point) {
    const auto is_read_elsewhere = [this](const ast::Node* read) {
      return function_of(*read) != function_of(loop_) && !is_within(*read, loop_);
    };
    const ast::Node& scope = scope_of(loop_);
    const bool is_local = variable_.front().scope == &scope;
    if (!is_local || std::ranges::any_of(reads_, is_read_elsewhere)) {
      return point == LoopPoint::head || !is_target_of(loop_);
    }
    before(blocks_of(scope)[0], {});
    return point == LoopPoint::head ? at_head_ : at_body_;
  }

 private:
  bool reads(const ast::Node* code) const { return code != nullptr && holds_any(*code, reads_); }

  [[nodiscard]] bool assigns(const ast::Node& code) const { return holds_any(code, sites_); }

  [[nodiscard]] bool is_target_of(const ast::Stmt& loop) const {
    const auto* repeated = as<ast::For>(&loop);
    return repeated != nullptr && assigns(*repeated->target);
  }

  bool before(ast::Block block, Exits exits) {
    for (const ast::Stmt* statement : block | std::views::reverse) {
      exits.end = before(*statement, exits);
    }
    return exits.end;
  }

  bool before(const ast::Stmt& statement, Exits exits) {
    if (is_loop(statement)) return before_loop(statement, exits);
    if (is<ast::Break>(&statement)) return exits.on_break;
    if (is<ast::Continue>(&statement)) return exits.on_continue;
    if (is<ast::Return>(&statement) || is<ast::Raise>(&statement)) return reads(&statement);
    if (const auto* branch = as<ast::If>(&statement)) {
      const bool in_body = before(branch->body, exits);
      return before(branch->orelse, exits) || in_body || reads(branch->test);
    }
    if (const auto* block = as<ast::With>(&statement)) {
      const auto any_item = [&](auto test) { return std::ranges::any_of(block->items, test); };
      return (before(block->body, exits) &&
              !any_item([&](auto* item) { return assigns(*item); })) ||
             any_item([&](auto* item) { return reads(item); });
    }
    if (const auto* attempt = as<ast::Try>(&statement)) return before_try(*attempt, exits);
    if (const auto* choice = as<ast::Match>(&statement)) {
      for (const ast::MatchCase* option : choice->cases) before(option->body, exits);
      return exits.end || reads(choice);
    }
    const bool is_definition = is<ast::FunctionDef>(&statement) || is<ast::ClassDef>(&statement);
    return reads(&statement) || (exits.end && (is_definition || !assigns(statement)));
  }

  bool before_try(const ast::Try& attempt, Exits exits) {
    const bool in_final = before(attempt.finalbody, {});
    exits.end = before(attempt.finalbody, exits);
    bool in_handler = false;
    for (const ast::ExceptHandler* handler : attempt.handlers) {
      in_handler = before(handler->body, exits) || in_handler;
    }
    exits.end = before(attempt.orelse, exits);
    // A loop inside may be left for a handler at any time.
    if (is_within(loop_, attempt.body)) exits.end = exits.end || in_handler;
    return before(attempt.body, exits) || in_handler || in_final;
  }

  bool before_loop(const ast::Stmt& loop, Exits exits) {
    const auto* repeated = as<ast::For>(&loop);
    const auto* tested = as<ast::While>(&loop);
    const bool is_endless = tested != nullptr && is_literal(tested->test, ast::Literal::True);
    bool at_head = before(blocks_of(loop)[1], exits) && !is_endless;
    at_head = at_head || (tested != nullptr && reads(tested->test));
    const auto at_body = [&] {
      const Exits inner{.end = at_head, .on_break = exits.end, .on_continue = at_head};
      return before(loop_body(loop), inner) && !is_target_of(loop);
    };
    const bool enters = at_body();
    if (enters && !at_head) {
      at_head = true;
      if (is_within(loop_, loop)) at_body();
    }
    if (&loop == &loop_) std::tie(at_head_, at_body_) = std::pair(at_head, enters);
    // Were a loop to make no iteration, the script would read a name that it never assigned.
    const bool iterates = repeated != nullptr && is_new_in_loop_ && assigns(loop);
    return (iterates ? enters : at_head) || (repeated != nullptr && reads(repeated->iter));
  }

  const ast::Stmt& loop_;
  std::span<const Binding> variable_;
  std::vector<const ast::Node*> reads_;
  std::vector<const ast::Node*> sites_;
  bool is_new_in_loop_ = false;
  bool at_head_ = true;
  bool at_body_ = true;
};

}  // namespace

bool is_live(const Program& program, const ast::Stmt& loop, LoopPoint point,
             std::span<const Binding> variable) {
  return Liveness(program.file_of(loop), loop, variable).at(point);
}

}  // namespace tpuport::rules
