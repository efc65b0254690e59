#include <fmt/format.h>

#include "program/devices.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
There is no CUDA on a TPU host, so the program either stops or quietly falls back to the CPU.

`anydevice.pick` and `anydevice.device` give the XLA device on a TPU, what was written on a GPU, and
the CPU where there is neither. A string stays a string.

```diff
-device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
+device = anydevice.device()
```

A "cuda" that is never used as a device, such as the name of a back end, is left alone.
)md";

constexpr const char* kHelp = "Choose the device with `anydevice.device()` or `anydevice.pick()`.";

/// `X` or `torch.device(X)`, whichever is the larger.
const ast::Expr* with_constructor(const Program& program, const ast::Expr& name) {
  const ast::Call* call = call_taking(name);
  const bool constructs = call != nullptr && program.callee_name(*call) == "torch.device" &&
                          argument(*call, 0) == &name;
  return constructs ? call : &name;
}

/// The whole of `X if torch.cuda.is_available() else "cpu"`, which is what `pick(X)` means.
const ast::Expr* with_fallback(const Program& program, const ast::Expr& chosen) {
  const auto* choice = as<ast::IfExp>(chosen.parent);
  const auto* test = choice != nullptr ? as<ast::Call>(choice->test) : nullptr;
  if (test == nullptr || choice->body != &chosen ||
      program.callee_name(*test) != "torch.cuda.is_available") {
    return &chosen;
  }
  const auto* constructed = as<ast::Call>(choice->orelse);
  const bool is_constructed = constructed != nullptr && constructed->args.size() == 1 &&
                              program.callee_name(*constructed) == "torch.device";
  const bool same_type = is_constructed == program.value(chosen).is_only(Trait::device);
  const ast::Expr* fallback = is_constructed ? constructed->args.front() : choice->orelse;
  return same_type && string_literal(fallback) == "cpu" ? choice : &chosen;
}

/// Whether the name goes straight into something that is, or will be, a call of `anydevice`.
bool is_picked_by_its_user(const Program& program, const ast::Expr& name) {
  const ast::Call* call = call_taking(name);
  if (call == nullptr) return false;
  const std::string_view callee = program.callee_name(*call);
  return first_name(callee) == "anydevice" || method_name(*call) == "add_argument" ||
         is_one_of(callee,
                   {"torch.autocast", "torch.amp.autocast", "torch.load", "torch.Generator"}) ||
         (method_name(*call) == "to" && program.value(*receiver_of(*call)).may_be(Trait::module));
}

void check_name(Context& context, const ast::Expr& name) {
  const Program& program = context.program();
  const ast::Expr* whole = with_fallback(program, name);
  const ast::Expr* arm = whole;
  while (is<ast::IfExp>(arm->parent)) arm = as<ast::IfExp>(arm->parent);
  if (whole == &name && is_picked_by_its_user(program, *arm)) return;

  Rewrite fix = context.rewrite(name);
  const ast::Expr& constructed = *with_constructor(program, *whole);
  if (&constructed == whole) {
    // An arm of a choice inside `torch.device(...)` is picked when that call is replaced.
    if (whole == &name && with_constructor(program, *arm) != arm) {
      fix.rename(*call_taking(*arm)->func, "device");
    } else {
      fix.rebuild(*whole, name, fix.name("pick") + "(", ")");
    }
  } else if (as<ast::Call>(&constructed)->args.size() > 1 ||
             !as<ast::Call>(&constructed)->keywords.empty()) {
    fix.rename(*as<ast::Call>(&constructed)->func, "device");
  } else if (string_literal(&name) == "cuda") {
    fix.replace(*with_fallback(program, constructed), fix.name("device") + "()");
  } else {
    fix.rebuild(*with_fallback(program, constructed), name, fix.name("device") + "(", ")");
  }
  context.report(name, fmt::format("{} names a CUDA device", context.quote(name)), kHelp, fix);
}

void run(Context& context) {
  for (const ast::Expr* name : context.program().devices().cuda_names()) check_name(context, *name);
  context.replace_references({"torch.accelerator.current_accelerator"}, "current_accelerator",
                             "does not see a TPU");
}

}  // namespace

Check cuda_device() {
  return {{.code = "DEV001",
           .name = "cuda-device",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "A device is named \"cuda\"",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "With a GPU the device is the one that was written. The helper looks at "
                         "the real value, and passes on anything that is no device."},
          run};
}

}  // namespace tpuport::rules
