#include "program/devices.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
On CUDA, `module.to(device)` changes each parameter in place. On XLA it makes new parameters: a
weight that two layers shared becomes two, and an optimizer built before the move goes on updating
the old ones. Nothing raises, and the wrong model is trained.

```diff
-model = Net().to(device)
+model = anydevice.to(Net(), device)
```

Once `anydevice` has chosen XLA, it also looks after the moves that cannot be seen in the source.
)md";

bool moves_module(const Program& program, const ast::Call& call) {
  const ast::Expr* destination = argument(call, 0, "device");
  if (destination == nullptr || string_literal(destination) == "cpu" || reads_dtype(*destination) ||
      program.value(*destination).may_be(Trait::dtype)) {
    return false;
  }
  const Value object = program.value(*receiver_of(call));
  return object.may_be(Trait::module) && !object.may_be(Referent::Tag::super);
}

void run(Context& context) {
  const Program& program = context.program();
  for (const ast::Call* call : program.filter(program.index().method_calls("to"), moves_module)) {
    context.report(*call, "on XLA this move replaces the module's parameters",
                   "Use `anydevice.to(module, device)`, which keeps ties and optimizers.",
                   context.rewrite(*call).method_to_function(*call, "to"));
  }
}

}  // namespace

Check module_move() {
  return {
      {.code = "STA001",
       .name = "module-move",
       .severity = Severity::silently_wrong,
       .effort = Effort::minutes,
       .summary = "Moving a module to XLA splits tied weights and strands earlier optimizers",
       .explanation = kExplanation,
       .fixes = Fixes::safe,
       .fix_reason =
           "The helper calls the same method, and changes only a device that this machine lacks."},
      run};
}

}  // namespace tpuport::rules
