#include <fmt/format.h>

#include <algorithm>

#include "program/classes.hpp"
#include "program/loops.hpp"
#include "rules/analysis/shapes/hot_nodes.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
A model often looks at one of its buffers in every pass, to see whether it has been set up. The
answer hardly ever changes, but each look cuts the step in two.

```diff
-if self.initialized.item() == 0:
+if anydevice.peek(self.initialized).item() == 0:
     self.initialize(x)
```

On XLA `peek` gives a copy on the host, which it fetches again only after the buffer is written.
)md";

bool is_constant(const Program& program, const ast::Expr& expression) {
  return program.file_of(expression).all<ast::Name>(expression).empty();
}

/// `if x:`, with any of `x[0]`, `x.item()`, `x.any()`, `x == 0`, `not x` and `a and x` for `x`.
bool is_only_tested(const Program& program, const ast::Expr& operand) {
  const ast::Node* context = operand.parent;
  if (const auto* branch = as<ast::If>(context)) return branch->test == &operand;
  const ast::Expr* next = as<ast::BoolOp>(context);
  if (const auto* negation = as<ast::UnaryOp>(context)) {
    if (negation->op == ast::UnaryOperator::Not) next = negation;
  } else if (const auto* part = as<ast::Subscript>(context)) {
    if (part->value == &operand && is_constant(program, *part->slice)) next = part;
  } else if (const auto* comparison = as<ast::Compare>(context)) {
    using enum ast::CompareOperator;
    if (comparison->ops.size() == 1 && comparison->ops[0] != Is && comparison->ops[0] != IsNot &&
        is_constant(program, *comparison->comparators[0]))
      next = comparison;
  } else if (const ast::Call* call = method_call_on(operand)) {
    if (!has_arguments(*call) && is_one_of(method_name(*call), {"item", "any", "all"})) next = call;
  }
  return next != nullptr && is_only_tested(program, *next);
}

bool is_tested_buffer(const Program& program, const ast::Attribute& access) {
  if (!is_only_tested(program, access)) return false;
  const ast::Parameter* self = as_self(program, *access.value);
  if (self == nullptr) return false;
  return std::ranges::any_of(program.file_of(access).all<ast::Call>(*class_of(self->parent)),
                             [&](const ast::Call* call) {
                               return method_name(*call) == "register_buffer" &&
                                      string_literal(argument(*call, 0, "name")) == access.attr;
                             });
}

void run(Context& context) {
  for (const auto* buffer : hot_nodes<ast::Attribute>(context.program(), is_tested_buffer)) {
    if (!context.program().loops().is_in_model(*buffer)) continue;
    context.report(
        *buffer,
        fmt::format("the test of {} reads the device in every pass", context.quote(*buffer)),
        "Test `anydevice.peek` of it.", context.rewrite(*buffer).wrap(*buffer, "peek"));
  }
}

}  // namespace

Check tested_buffer() {
  return {{.code = "STP010",
           .name = "tested-buffer",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A model tests one of its buffers in every pass",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The copy has the buffer's present values, and only the test sees it."},
          run,
          Reach::any_placement};
}

}  // namespace tpuport::rules
