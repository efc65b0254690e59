#include "program/references.hpp"
#include "rules/check.hpp"
#include "rules/flags.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
A ported JAX or Keras program takes its device from `TPUPORT_DEVICE`. Where it parses arguments, it
also gains `--device`, as a PyTorch script does.

```diff
+anydevice.add_device_argument(parser)
 args = parser.parse_args()
```
)md";

void run(Context& context) {
  const Program& program = context.program();
  FileSet scripts;
  for (const ast::Call* call : calls_to(program, {"anydevice.use_jax", "anydevice.use_keras"})) {
    scripts.insert(&program.file_of(*call));
  }
  if (scripts.empty()) return;
  for (const ast::Call* parse : parses_of_command_line(program)) {
    if (scripts.contains(&program.file_of(*parse))) report_missing_device_flag(context, *parse);
  }
}

}  // namespace

Check no_jax_device_flag() {
  return {
      {.code = "JAX010",
       .name = "no-jax-device-flag",
       .severity = Severity::advice,
       .effort = Effort::minutes,
       .summary = "A JAX or Keras script has no `--device` flag",
       .explanation = kExplanation,
       .fixes = Fixes::safe,
       .fix_reason = "The flag is added only where the parser would have refused or dropped it, "
                     "so it takes no word from the script."},
      run,
      Reach::every_file};
}

}  // namespace tpuport::rules
