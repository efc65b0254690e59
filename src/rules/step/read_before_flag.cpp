#include <fmt/format.h>

#include "program/loops.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Python tests the operands of `and` from the left, so a check that is switched off still reads its
tensors.

```diff
-if torch.isnan(x).any() and DEBUG:
+if DEBUG and torch.isnan(x).any():
```

`port` leaves the order of the operands to you, since one may be what makes the other safe to test.
)md";

bool is_setting(const Program& program, const ast::Expr& flag) {
  const auto* access = as<ast::Attribute>(&flag);
  if (!is<ast::Name>(access != nullptr ? access->value : &flag)) return false;
  const Value value = program.value(flag);
  return !value.may_be(kTensor | Trait::moved) &&
         (value.is_only(Trait::number | Trait::config) || value.may_be(Referent::Tag::flag));
}

void run(Context& context) {
  const Program& program = context.program();
  const ast::BoolOp* reported = nullptr;
  for (const HotRead& hot : program.loops().reads()) {
    // if READ and FLAG:
    const ast::Expr& read = *hot.read.expression;
    const auto* branch = as<ast::If>(&statement_of(read));
    const auto* test = branch != nullptr ? as<ast::BoolOp>(branch->test) : nullptr;
    if (test == nullptr || test->op != ast::BoolOperator::And || !is_within(read, *test) ||
        !is_setting(program, *test->values.back()) || test == std::exchange(reported, test)) {
      continue;
    }
    context.report(read,
                   fmt::format("this reads the device even when {} is false",
                               context.quote(*test->values.back())),
                   "Test the flag first.");
  }
}

}  // namespace

Check read_before_flag() {
  return {{.code = "STP009",
           .name = "read-before-flag",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A tensor is tested before the flag that switches the test off",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
