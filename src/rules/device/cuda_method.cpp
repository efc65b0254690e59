#include <fmt/format.h>

#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Both raise on a machine without CUDA.

```diff
-model.cuda()
-x = x.cuda(non_blocking=True)
+anydevice.to_device(model)
+x = anydevice.to_device(x, non_blocking=True)
```

On a GPU the helpers call the same methods. A class that defines its own `cuda` keeps it.
)md";

void check_method(Context& context, std::string_view method, std::string_view helper) {
  const Program& program = context.program();
  for (const ast::Call* call : program.index().method_calls(method)) {
    const Value object = program.value(*receiver_of(*call));
    if (!context.covers(*call) || object.may_be(Referent::Tag::external) ||
        object.may_be(Referent::Tag::project_module) || object.may_be(Referent::Tag::super)) {
      continue;
    }
    context.report(*call, fmt::format("`.{}()` raises without a GPU", method),
                   fmt::format("Use `anydevice.{}(x)`.", helper),
                   context.rewrite(*call).method_to_function(*call, helper));
  }
}

void run(Context& context) {
  check_method(context, "cuda", "to_device");
  check_method(context, "pin_memory", "pin_memory");
}

}  // namespace

Check cuda_method() {
  return {{.code = "DEV003",
           .name = "cuda-method",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`.cuda()` or `.pin_memory()` needs a GPU",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason =
               "With a GPU the helper calls the same method. Without one, the original raised."},
          run};
}

}  // namespace tpuport::rules
