#include "project/vllm.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

using support::is_one_of;
using Kind = VllmObjection::Kind;
using Objection = std::optional<VllmObjection>;

/// Of `vllm serve`, `LLM` and `EngineArgs`, without the forms that start with "no-".
constexpr std::string_view kKnownOptions =
#include "project/vllm_options.inc"
    ;

constexpr const char* kOtherWeights =
    "Serve the model's bfloat16, FP8, AWQ or compressed-tensors checkpoint; `tpuport fit --model` "
    "says which slice holds it.";

/// The command line takes any beginning of a name.
bool is_known(std::string_view name) {
  static const std::string names = fmt::format(" {}", kKnownOptions);
  return names.contains(fmt::format(" {}", name)) ||
         (name.starts_with("no-") && is_known(name.substr(3)));
}

Objection to_unknown(std::string_view name) {
  if (is_known(name)) return std::nullopt;
  // These only tuned an engine that vLLM no longer has.
  const bool is_harmless = is_one_of(
      name, {"swap-space", "num-scheduler-steps", "max-seq-len-to-capture", "disable-log-requests",
             "use-v2-block-manager", "preemption-mode", "worker-use-ray", "engine-use-ray",
             "num-lookahead-slots", "disable-frontend-multiprocessing", "disable-async-output-proc",
             "tokenizer-pool-size", "scheduler-delay-factor", "enable-reasoning"});
  return VllmObjection{.cause = fmt::format("vllm-tpu has no option `{}`", name),
                       .help = is_harmless
                                   ? "Leave it out there."
                                   : "Look for what took its place in `vllm serve --help=all`.",
                       .remedy = is_harmless ? std::optional("") : std::nullopt};
}

Objection to_weights(std::string_view name, std::string_view value) {
  if (name == "model") {
    static const RE2 marker(R"((?i)(?:^|[^a-z])(gptq|bnb|gguf|exl2)(?:$|[^a-z]))");
    std::string format;
    if (!RE2::PartialMatch(std::string(value.substr(value.rfind('/') + 1)), marker, &format))
      return std::nullopt;
    return VllmObjection{
        Kind::quantization,
        fmt::format("by its name this is a {} checkpoint, which vllm-tpu cannot load", format),
        kOtherWeights};
  }
  if (value == "bitsandbytes") {
    return VllmObjection{Kind::quantization, "vllm-tpu has no bitsandbytes",
                         "Load the weights in bfloat16 there, which takes up to four times the "
                         "memory; see `tpuport fit --model`.",
                         "", true};
  }
  // Besides the names that it lists, those that vLLM first turns into one of them.
  const bool is_accepted =
      name == "load-format" ? value != "gguf"
                            : is_one_of(value, {"none", "unquantized", "compressed-tensors",
                                                "auto_awq", "fp8", "gpt_oss_mxfp4", "modelopt_fp4",
                                                "deepseek_v4_fp8", "awq", "awq_marlin", "mxfp4"});
  if (is_accepted) return std::nullopt;
  return VllmObjection{Kind::quantization, fmt::format("vllm-tpu cannot load {} weights", value),
                       kOtherWeights};
}

Objection to_type(std::string_view name, std::string_view value) {
  if (is_one_of(value, {"auto", "bfloat16"})) return std::nullopt;
  if (value == "float16" || (name == "dtype" && value == "half")) {
    return VllmObjection{Kind::slow, "a TPU has no float16 arithmetic", "Use bfloat16 there.",
                         "bfloat16", true};
  }
  if (name == "dtype") {
    if (is_one_of(value, {"float", "float32"})) return std::nullopt;
    return VllmObjection{Kind::refused, fmt::format("`{}` is not a dtype of vLLM's", value),
                         "Use bfloat16. For FP8, the options are `quantization` and "
                         "`kv-cache-dtype`."};
  }
  if (is_one_of(value, {"fp8", "fp8_e4m3", "fp8_e5m2"})) return std::nullopt;
  return VllmObjection{Kind::refused, fmt::format("vllm-tpu cannot keep its cache in {}", value),
                       "Use fp8 there.", "fp8", true};
}

Objection to_switch(std::string_view name) {
  if (name == "enforce-eager") {
    return VllmObjection{Kind::slow,
                         "on a TPU this only skips the warm-up, so requests wait for compiles",
                         "Leave it out there.", ""};
  }
  return VllmObjection{
      Kind::refused,
      name == "cpu-offload-gb" ? "vllm-tpu does not offload weights" : "vllm-tpu has no sleep mode",
      "Leave it out there.", ""};
}

}  // namespace

std::optional<VllmObjection> vllm_objection(std::string_view option,
                                            std::optional<std::string_view> given) {
  if (option == "-q") option = "quantization";
  if (option.starts_with("--")) option.remove_prefix(2);
  if (option.starts_with('-')) return std::nullopt;
  // A part of a nested option follows a dot.
  const std::string name = support::replace_all(option.substr(0, option.find('.')), "_", "-");
  if (auto unknown = to_unknown(name); unknown || !given) return unknown;
  if (name == "model") return to_weights(name, *given);

  const std::string value = support::to_lower(*given);
  if (is_one_of(name, {"quantization", "load-format"})) return to_weights(name, value);
  if (is_one_of(name, {"dtype", "kv-cache-dtype"})) return to_type(name, value);
  if (is_one_of(name, {"enforce-eager", "enable-sleep-mode", "cpu-offload-gb"}) &&
      !is_one_of(value, {"false", "none", "0", "0.0"}))
    return to_switch(name);
  if (name != "max-model-len" || !is_one_of(value, {"auto", "-1", "none"})) return std::nullopt;
  VllmObjection objection = vllm_unbounded_length();
  if (value != "none") objection.cause = "vllm-tpu fails when it has to shorten the context itself";
  return objection;
}

VllmObjection vllm_unbounded_length() {
  // vLLM refuses a bound above the model's own, and few models have less.
  return {Kind::length, "the context is as long as the model allows, which a TPU may not hold",
          "Set `max-model-len` there; `tpuport fit --model` says how much fits.", "2048", true};
}

std::optional<std::span<const ShellWord>> vllm_server_arguments(
    std::span<const ShellWord> command) {
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string program = program_name(command[i]);
    if (is_one_of(program, {"vllm", "vllm.entrypoints.cli.main"}) && i + 1 < command.size() &&
        command[i + 1].text == "serve")
      return command.subspan(i + 2);
    if (program == "vllm.entrypoints.openai.api_server") return command.subspan(i + 1);
  }
  return std::nullopt;
}

std::vector<ShellOption> vllm_options(std::span<const ShellWord> arguments) {
  std::vector<ShellOption> options = options_of(arguments);
  if (!arguments.empty() && !arguments[0].text.starts_with('-'))
    options.insert(options.begin(), {"--model", arguments[0].text, arguments[0].range});
  return options;
}

}  // namespace tpuport::project
