#include <fmt/format.h>

#include <algorithm>

#include "program/flow.hpp"
#include "program/library.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
These types serve as constructors, as the argument of `x.type()` and as the default tensor type.
XLA has no such types, so `anydevice` has stand-ins, which are the real ones on a GPU.

```diff
-Tensor = torch.cuda.FloatTensor if cuda else torch.FloatTensor
-real = images.type(Tensor)
+Tensor = anydevice.FloatTensor if cuda else torch.FloatTensor
+real = anydevice.cast(images, Tensor)
-types = torch.cuda if cuda else torch
+types = anydevice.cuda if cuda else torch
```
)md";

bool may_be_device_type(const Program& program, const ast::Expr& type) {
  if (const auto text = string_literal(&type)) return is_cuda_tensor_type(*text);
  return std::ranges::any_of(program.value(type).referents(), [](const Referent& referent) {
    return referent.tag == Referent::Tag::external &&
           result_traits(referent.name) == Trait::device_tensor;
  });
}

/// `torch.cuda if cuda else torch` or `getattr(torch.cuda, name)`: what is taken from it has no one
/// name that a rule could replace.
bool is_chosen_module(const Program& program, const ast::Expr& module) {
  return std::ranges::any_of(consumers_of(program, module).expressions, [&](const ast::Expr* use) {
    if (const auto* access = as<ast::Attribute>(use->parent))
      return program.qualified_name(*access).empty();
    const ast::Call* call = call_taking(*use);
    return call != nullptr && program.callee_name(*call) == "builtins.getattr" &&
           !string_literal(argument(*call, 1));
  });
}

void run(Context& context) {
  const Program& program = context.program();
  for (const ast::Expr* reference : references_into(program, "torch.cuda")) {
    const std::string_view name = program.qualified_name(*reference);
    if (name == "torch.cuda" && is<ast::Attribute>(reference) &&
        is_chosen_module(program, *reference)) {
      context.report(*reference, "the types in `torch.cuda` exist only on a GPU",
                     "Use `anydevice.cuda`.",
                     context.rewrite(*reference).rename(*reference, "cuda"));
    }
    if (!is_cuda_tensor_type(name)) continue;
    context.report(*reference, fmt::format("`{}` exists only on a GPU", name),
                   fmt::format("Use `anydevice.{}`.", last_name(name)),
                   context.rewrite(*reference).rename(*reference, last_name(name)));
  }
  for (const ast::Call* call : program.index().method_calls("type")) {
    if (call->args.size() != 1 || !may_be_device_type(program, *call->args.front())) continue;
    context.report(*call, "`.type()` cannot move a tensor to XLA", "Use `anydevice.cast(x, type)`.",
                   context.rewrite(*call).method_to_function(*call, "cast"));
  }
  for (const ast::Call* call : calls_to(program, {"torch.set_default_tensor_type"})) {
    if (call->args.size() != 1 || !may_be_device_type(program, *call->args.front())) continue;
    context.report(*call, "the default tensor type puts every new tensor on a GPU",
                   "Use `anydevice.set_default_tensor_type`.",
                   context.rewrite(*call).rename(*call->func, "set_default_tensor_type"));
  }
}

}  // namespace

Check cuda_tensor_type() {
  return {{.code = "DEV004",
           .name = "cuda-tensor-type",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "A `torch.cuda.*Tensor` type makes tensors on a GPU",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "With a GPU these are torch's own types. Without one, using them raised."},
          run};
}

}  // namespace tpuport::rules
