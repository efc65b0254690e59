#include <fmt/format.h>

#include <algorithm>

#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
bitsandbytes' 4-bit and 8-bit weights need its CUDA kernels. With `--unsafe-fixes`, XLA gets the
same model in bfloat16:

```diff
-config = BitsAndBytesConfig(load_in_4bit=True)
-model = AutoModel.from_pretrained(name, quantization_config=config, device_map="auto")
+config = anydevice.BitsAndBytesConfig(load_in_4bit=True)
+model = anydevice.unquantized(AutoModel.from_pretrained, name, quantization_config=config, device_map="auto")
```

The results change, and the weights take two or four times the memory: check with `tpuport fit`. Off
XLA the model is loaded as before. A checkpoint that was saved quantized cannot be loaded this way.
)md";

constexpr std::string_view kConfiguration = "transformers.BitsAndBytesConfig";

bool is_quantizing(const Program& program, const ast::Keyword& keyword) {
  if (is_one_of(keyword.name, {"load_in_4bit", "load_in_8bit"}))
    return !is_literal(keyword.value, ast::Literal::False);
  return keyword.name == "quantization_config" &&
         std::ranges::any_of(program.value(*keyword.value).referents(), [](const Referent& made) {
           return is_one_of(made.name, {kConfiguration, "anydevice.BitsAndBytesConfig"});
         });
}

void run(Context& context) {
  const Program& program = context.program();
  for (const ast::Call* call : program.index().method_calls("from_pretrained")) {
    if (std::ranges::none_of(call->keywords, [&](const ast::Keyword* keyword) {
          return is_quantizing(program, *keyword);
        })) {
      continue;
    }
    Rewrite fix = context.rewrite(*call);
    fix.call_through(*call, "unquantized");
    // Some releases of transformers refuse to make the configuration without bitsandbytes.
    for (const ast::Call* made : calls_to(program, {kConfiguration})) {
      if (&program.file_of(*made) == &program.file_of(*call))
        fix.rename(*made->func, "BitsAndBytesConfig");
    }
    context.report(*call->func, "this loads weights that only bitsandbytes' CUDA kernels can use",
                   "Load them in bfloat16 on XLA, through `anydevice.unquantized`.", fix);
  }
}

}  // namespace

Check quantized_weights() {
  return {
      {.code = "PKG004",
       .name = "quantized-weights",
       .severity = Severity::breaks,
       .effort = Effort::minutes,
       .summary = "A model is loaded in 4 or 8 bits through bitsandbytes",
       .explanation = kExplanation,
       .fixes = Fixes::unsafe,
       .fix_reason = "The weights are no longer quantized on XLA, so results and memory change."},
      run,
      Reach::every_file};
}

}  // namespace tpuport::rules
