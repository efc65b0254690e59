#include <fmt/format.h>

#include "program/jax_files.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
With `jit_compile=False` or `run_eagerly=True`, JAX sends each operation of the step to the TPU by
itself, and fuses none.

```python
model.compile(optimizer="adam", loss="mse", jit_compile=False)    # leave it at "auto"
```

Such a setting is often there for a layer that cannot be traced, so it is not removed for you.
)md";

void run(Context& context) {
  const Program& program = context.program();
  const FileSet files = find_jax_files(program).keras;
  if (files.empty()) return;
  for (const ast::Call* call : program.index().method_calls("compile")) {
    if (!files.contains(&program.file_of(*call))) continue;
    for (const auto& [name, literal] :
         {std::pair{"jit_compile", ast::Literal::False}, {"run_eagerly", ast::Literal::True}}) {
      const ast::Expr* value = keyword_argument(*call, name);
      if (!is_literal(value, literal)) continue;
      context.report(*value->parent, "the step runs one operation at a time",
                     fmt::format("Leave `{}` out.", name));
    }
  }
}

}  // namespace

Check uncompiled_fit() {
  return {{.code = "KER005",
           .name = "uncompiled-fit",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "Keras is told not to compile its step",
           .explanation = kExplanation},
          run,
          Reach::every_file};
}

}  // namespace tpuport::rules
