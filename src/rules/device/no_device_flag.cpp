#include "program/devices.hpp"
#include "program/references.hpp"
#include "program/scripts.hpp"
#include "rules/check.hpp"
#include "rules/flags.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
A ported program chooses its device from the hardware, or from `TPUPORT_DEVICE`. Where it parses
arguments, it also gains `--device auto|tpu|xla|cuda|cpu`.

```diff
+anydevice.add_device_argument(parser)
 args = parser.parse_args()
```

The flag stays out of `args`, so saved configurations do not change. A script or a subcommand that
has a `--device` of its own keeps that one. A parser that hands unknown arguments on gains no flag.
)md";

void check_parse(Context& context, const ast::Call& call) {
  const Program& program = context.program();
  const File& file = program.file_of(call);
  if (!context.covers(call)) return;
  // A module of a GPU program may also be a script of its own that needs no device.
  if (has_main_guard(file) && !program.devices().leads_to_accelerator(file)) return;
  report_missing_device_flag(context, call);
}

void run(Context& context) {
  for (const ast::Call* call : parses_of_command_line(context.program())) {
    check_parse(context, *call);
  }
}

}  // namespace

Check no_device_flag() {
  return {
      {.code = "DEV007",
       .name = "no-device-flag",
       .severity = Severity::advice,
       .effort = Effort::minutes,
       .summary = "The script has no `--device` flag",
       .explanation = kExplanation,
       .fixes = Fixes::safe,
       .fix_reason = "The flag is added only where the parser would have refused or dropped it, "
                     "so it takes no word from the script."},
      run};
}

}  // namespace tpuport::rules
