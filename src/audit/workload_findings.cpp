#include "audit/workload_findings.hpp"

#include <fmt/format.h>

#include <set>
#include <string>
#include <utility>

#include "audit/catalogue.hpp"

namespace tpuport::audit {

using finding::Effort;
using finding::Severity;

const finding::Rule kGpuOnlyCode = {
    .code = "WRK001",
    .name = "gpu-only-code",
    .severity = Severity::breaks,
    .effort = Effort::rewrite,
    .summary = "A script needs GPU kernels",
    .explanation =
        R"(Kernels for a GPU (CUDA sources, extensions, Triton, flash_attn, bitsandbytes and the like)
cannot run on a TPU. Most have a plain version that XLA fuses well; each finding names one.

```python
from flash_attn import flash_attn_func
out = flash_attn_func(q, k, v, causal=True)
```

Use instead:

```python
q, k, v = (t.transpose(1, 2) for t in (q, k, v))
out = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)
```

An import that is guarded by `try` or `if` is not reported.)"};

const finding::Rule kUnsuitedWorkload = {
    .code = "WRK002",
    .name = "unsuited-workload",
    .severity = Severity::breaks,
    .effort = Effort::rewrite,
    .summary = "The work does not suit a TPU",
    .explanation =
        R"(A TPU runs programs that XLA can compile, and is fast at dense products in low precision. Simulation
codes, float64 solvers, boosted trees and programs in HIP, OpenCL, SYCL or Kokkos are neither. Keep
them on CPUs or GPUs. The finding names an alternative where there is one.)"};

const finding::Rule kGpuOnlySetting = {
    .code = "WRK003",
    .name = "gpu-only-setting",
    .severity = Severity::breaks,
    .effort = Effort::hours,
    .summary = "A configuration or launch script turns on a GPU package",
    .explanation =
        R"(Libraries load DeepSpeed, bitsandbytes or flash_attn when a setting asks for them, so the code shows
no import. A run with that setting fails on a TPU.

```yaml
attn_implementation: flash_attention_2
load_in_4bit: true
```

Use instead:

```yaml
attn_implementation: sdpa
dtype: bfloat16
```)"};

const finding::Rule kDirectTensorFlowCall = {
    .code = "WRK004",
    .name = "direct-tensorflow-call",
    .severity = Severity::breaks,
    .effort = Effort::minutes,
    .summary = "Keras code calls TensorFlow directly",
    .explanation =
        R"(Keras 3 runs on a TPU through its JAX back end, where a layer's inputs are JAX values that
TensorFlow's operations cannot take. `tf.data` pipelines keep working and are not reported.

```python
loss = tf.reduce_mean(tf.square(error))
```

Use instead:

```python
loss = keras.ops.mean(keras.ops.square(error))
```)"};

const finding::Rule kKerasForRBackEnd = {
    .code = "KER006",
    .name = "keras-for-r-back-end",
    .severity = Severity::advice,
    .effort = Effort::minutes,
    .summary = "Keras for R is loaded without its JAX back end",
    .explanation =
        R"md(The keras3 package drives Keras 3 in Python, which reaches a TPU through JAX. `port` does not
edit R. Add these lines, before any other call of the package:

```r
library(keras3)
if (Sys.getenv("TPUPORT_DEVICE") == "tpu") {
  Sys.setenv(JAX_PLATFORMS = "tpu,cpu", JAX_COMPILATION_CACHE_DIR = path.expand("~/.cache/jax"))
  use_backend("jax")
  config_set_dtype_policy("mixed_bfloat16")
}
```

Point `RETICULATE_PYTHON` at a Python that has `keras` and `jax[tpu]`. The older keras package is
for Keras 2, which has no JAX back end.)md"};

std::vector<finding::Finding> workload_findings(const Workload& workload) {
  std::vector<finding::Finding> findings;
  std::set<std::pair<const Technology*, std::string>> reported;
  for (const Entry& entry : workload.entries) {
    // Requirements have a rule of their own, and native code is reported where Python loads it.
    if (entry.kind == Unit::Kind::manifest || (entry.kind == Unit::Kind::native && !entry.is_main))
      continue;
    for (const auto& [technology, location, optional] : entry.evidence) {
      const std::string advice(technology->advice);
      if (entry.verdict == Verdict::no && technology->alone == Verdict::no) {
        if (!reported.emplace(technology, "").second) continue;
        findings.push_back({&kUnsuitedWorkload, location,
                            fmt::format("a TPU does not suit {}", technology->name), advice});
      } else if (technology->with_framework == Verdict::fallback &&
                 reported.emplace(technology, location.path).second) {
        findings.push_back(
            {&kGpuOnlyCode, location,
             fmt::format("this needs {}, which cannot run on a TPU", technology->name), advice});
      }
    }
  }
  return findings;
}

bool needs_tensorflow_back_end(std::string_view name) {
  return !project::is_in_modules(name,
                                 "keras data io config strings train summary get_logger test "
                                 "compat.v1.logging random.set_seed TensorSpec");
}

finding::Finding tensorflow_finding(finding::Location location, std::string_view callee) {
  return {&kDirectTensorFlowCall, std::move(location),
          fmt::format("`{}` works only on Keras's TensorFlow back end", callee),
          callee.contains("GradientTape")
              ? "Leave the gradients to `fit`, and override `compute_loss`."
              : "Use its counterpart in keras.ops or keras.random."};
}

}  // namespace tpuport::audit
