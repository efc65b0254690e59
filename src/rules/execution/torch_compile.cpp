#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
XLA already compiles each whole step, with its backward pass and update.

```diff
-model = torch.compile(model)
+model = anydevice.compile(model)
```

On XLA nothing is compiled here, but checkpoints keep their `_orig_mod.` keys.
)md";

void run(Context& context) {
  context.replace_references({"torch.compile"}, "compile",
                             "has no use on XLA, and its default back end fails there");
}

}  // namespace

Check torch_compile() {
  return {{.code = "EXE002",
           .name = "torch-compile",
           .severity = Severity::breaks,
           .effort = Effort::minutes,
           .summary = "`torch.compile` generates code for a GPU or a CPU",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason =
               "Off XLA the helper is `torch.compile`. On XLA it keeps the wrapper and its keys."},
          run};
}

}  // namespace tpuport::rules
