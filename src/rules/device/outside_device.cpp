#include <fmt/format.h>

#include "program/devices.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
The value may be "cuda" although no line of the code says so, and `x.to(0)` means the first GPU.
It is passed through `anydevice.pick`, once, where it enters the program.

```diff
-parser.add_argument("--device", default="cuda")
+parser.add_argument("--device", default="cuda", type=anydevice.pick)
-batch = batch.to(local_rank)
+batch = anydevice.to(batch, local_rank)
```

The flag keeps its meaning, and now takes `auto`, `tpu` and `xla` too.
)md";

constexpr const char* kHelp = "Pass it through `anydevice.pick`.";

bool goes_into_runtime(const Program& program, const ast::Expr& value) {
  const ast::Call* call = call_taking(value);
  return call != nullptr && first_name(program.callee_name(*call)) == "anydevice";
}

void check_flag(Context& context, const ast::Call& flag) {
  const ast::Expr* type = keyword_argument(flag, "type");
  const bool is_text = type == nullptr || context.program().qualified_name(*type) == "builtins.str";
  if (!is_text || keyword_argument(flag, "action") != nullptr ||
      keyword_argument(flag, "nargs") != nullptr) {
    return;
  }
  Rewrite fix = context.rewrite(flag);
  if (type != nullptr) {
    fix.rename(*type, "pick");
  } else {
    fix.add_keyword(flag, "type=" + fix.name("pick"));
  }
  // argparse checks the choices after the conversion.
  if (const auto* choices = as_sequence(keyword_argument(flag, "choices")))
    fix.add_string(*choices, "xla");
  context.report(flag, "this flag names a device, and knows no TPU", kHelp, fix);
}

void check_value(Context& context, const ast::Expr& value, std::string_view cause) {
  const Program& program = context.program();
  const ast::Call* user = call_taking(value);
  if (goes_into_runtime(program, value) ||
      (user != nullptr && is_one_of(program.callee_name(*user),
                                    {"torch.load", "torch.autocast", "torch.amp.autocast"}))) {
    return;
  }
  Rewrite fix = context.rewrite(value);
  if (user != nullptr && program.callee_name(*user) == "torch.device") {
    fix.rename(*user->func, "device");
  } else if (user != nullptr && method_name(*user) == "to" &&
             !program.value(*receiver_of(*user)).may_be(Referent::Tag::super)) {
    fix.method_to_function(*user, "to");
  } else {
    fix.wrap(value, "pick");
  }
  context.report(value, fmt::format("{} {}", context.quote(value), cause), kHelp, fix);
}

bool may_be_index(const Program& program, const ast::Expr& destination) {
  const Value value = program.value(destination);
  const auto* keyword = as<ast::Keyword>(destination.parent);
  const ast::Call* user = call_taking(destination);
  // Other libraries count devices in their own ways: -1 is the CPU, for some.
  const bool is_torch = keyword == nullptr || first_name(program.callee_name(*user)) == "torch" ||
                        method_name(*user) == "to";
  return is_torch && value.may_be(Trait::number) && !value.may_be(kTensor | Trait::dtype) &&
         !(value.may_be(Trait::device) && value.may_be(Trait::unknown));
}

/// `exec(open("config.py").read())` can set the module's variables to anything.
void check_executed_settings(Context& context, const ast::Call& exec) {
  const Program& program = context.program();
  const File& file = program.file_of(exec);
  const ast::Stmt& statement = statement_of(exec);
  if (statement.parent != &file.module() || exec.args.size() != 1) return;
  for (const ast::Stmt* earlier :
       file.module().body.first(*position_in(file.module().body, exec))) {
    const auto* assignment = as<ast::Assign>(earlier);
    const auto* name = assignment != nullptr ? as<ast::Name>(assignment->targets.front()) : nullptr;
    if (name == nullptr || !program.devices().is_device(*name)) continue;
    Rewrite fix = context.rewrite(exec);
    const std::string picked = fmt::format("{0} = {1}({0})", name->id, fix.name("pick"));
    if (file.source().text().substr(statement.range.end).contains(picked)) continue;
    context.report(exec, fmt::format("this may set the device `{}`", name->id), kHelp,
                   fix.insert_after(statement, picked));
  }
}

void run(Context& context) {
  const Program& program = context.program();
  const Devices& devices = program.devices();
  for (const ast::Call* flag : devices.flags()) check_flag(context, *flag);
  for (const ast::Expr* setting : devices.settings()) {
    check_value(context, *setting, "reads a device from a configuration");
  }
  for (const ast::Expr* destination : devices.destinations()) {
    if (context.covers(*destination) && may_be_index(program, *destination)) {
      check_value(context, *destination, "is a GPU's index");
    }
  }
  for (const auto& file : program.files()) {
    for (const ast::Stmt* statement : file->module().body) {
      const auto* call = is<ast::ExprStmt>(statement)
                             ? as<ast::Call>(as<ast::ExprStmt>(statement)->value)
                             : nullptr;
      if (call != nullptr && program.callee_name(*call) == "builtins.exec") {
        check_executed_settings(context, *call);
      }
    }
  }
}

}  // namespace

Check outside_device() {
  return {{.code = "DEV006",
           .name = "outside-device",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "A device comes from a flag, a configuration or an index",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The helper looks at the real value, and changes only a device that this "
                         "machine lacks."},
          run};
}

}  // namespace tpuport::rules
