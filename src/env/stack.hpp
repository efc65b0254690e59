#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace tpuport::env {

/// The packages through which a program reaches the chip. No two can share an environment: each
/// pins its own libtpu.
enum class Stack : std::uint8_t { torch_xla, jax, keras, vllm, colabfold, torch_tpu };

/// In the order of `Stack`. Each is also the module that the stack is imported as.
inline constexpr auto kStackNames = std::to_array<std::string_view>(
    {"torch_xla", "jax", "keras", "vllm", "colabfold", "torch_tpu"});

constexpr std::string_view stack_name(Stack stack) {
  return kStackNames.at(static_cast<std::size_t>(stack));
}

/// `name` is one of `kStackNames`.
constexpr Stack stack_named(std::string_view name) {
  return static_cast<Stack>(std::ranges::find(kStackNames, name) - kStackNames.begin());
}

/// What traces a stack's programs on a machine without a TPU: torch_xla or JAX.
constexpr Stack local_stack(Stack stack) {
  return stack == Stack::torch_xla || stack == Stack::torch_tpu ? Stack::torch_xla : Stack::jax;
}

}  // namespace tpuport::env
