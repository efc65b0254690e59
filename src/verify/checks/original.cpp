#include <fmt/format.h>

#include "verify/checks.hpp"

namespace tpuport::verify {

const finding::Rule kUnusedOriginal{
    .code = "RUN024",
    .name = "unused-original",
    .severity = finding::Severity::advice,
    .summary = "The original that was named cannot run here, so the port was not compared with it",
    .explanation = R"(`verify` runs the original with CUDA mapped to the CPU. That cannot serve one
that needs a real GPU, for its own kernels or a package such as apex or flash_attn.

The port is then compared with itself on the CPU. That shows the faults of XLA, but not a change to
the maths, which is what `--original` asks about. So the result is at best `inconclusive`.

In a copy of the original, replace what needs the GPU with plain PyTorch, and name that copy. Or
leave `--original` out, to accept the weaker proof.
)",
};

void check_original(const Reference& source, Result& result) {
  if (source.is_original && !source.reason.empty()) {
    result.not_compared.push_back(
        fmt::format("the original's path for a GPU, since {}", source.reason));
  } else if (!source.is_original && source.is_named) {
    result.obstacles.push_back(
        {&kUnusedOriginal,
         {},
         fmt::format("the port was not compared with --original, since {}", source.reason),
         "Name a copy of the original that can do without that, or leave --original out to "
         "compare the port only with itself."});
  }
}

}  // namespace tpuport::verify
