#pragma once

// What vllm-tpu makes of vLLM's options. bench/vllm_options.py holds this to the installed release.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "project/shell.hpp"

namespace tpuport::project {

inline constexpr std::string_view kVllmTpu = "vllm-tpu==0.32.0";

/// Why an option cannot stay as it is on a TPU.
struct VllmObjection {
  enum class Kind : std::uint8_t { refused, quantization, slow, length };

  Kind kind = Kind::refused;
  std::string cause;
  std::string help;
  /// The value to use there, or "" to leave the option out. None if neither would do.
  std::optional<std::string> remedy;
  bool changes_results = false;
};

/// `option` is spelled as on a command line or as a keyword. `given` is its value: none if that is
/// not known, and "true" for a flag that stands alone.
std::optional<VllmObjection> vllm_objection(std::string_view option,
                                            std::optional<std::string_view> given);

/// For an engine that is given no `max_model_len`.
VllmObjection vllm_unbounded_length();

/// If the command starts vLLM's server, the words that follow the program.
std::optional<std::span<const ShellWord>> vllm_server_arguments(std::span<const ShellWord> command);

/// The options among those words, with the model as `--model`, wherever it stands.
std::vector<ShellOption> vllm_options(std::span<const ShellWord> arguments);

}  // namespace tpuport::project
