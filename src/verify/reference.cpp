#include "verify/reference.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "port/originals.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::verify {
namespace {

namespace fs = std::filesystem;

bool is_source(const fs::path& file) {
  return support::is_one_of(file.extension().string(), {".py", ".ipynb", ".yaml", ".yml", ".toml"});
}

Replacements sources_that_differ(const fs::path& copy) {
  Replacements replaced;
  fs::recursive_directory_iterator entries(copy, fs::directory_options::skip_permission_denied);
  for (const fs::directory_entry& entry : entries) {
    if (entry.path().filename().string().starts_with('.')) entries.disable_recursion_pending();
    if (!entry.is_regular_file() || !is_source(entry)) continue;
    const fs::path own = fs::current_path() / entry.path().lexically_relative(copy);
    if (fs::is_regular_file(own) && support::read_file(own) != support::read_file(entry)) {
      replaced[own] = entry;
    }
  }
  return replaced;
}

Replacements given_original(const ScriptLine& script, const fs::path& given) {
  constexpr auto kAdvice =
      "Give --original the script as it was before the port, or a copy of the working directory.";
  if (fs::is_regular_file(given) && !script.is_module) {
    return {{script.anchor(), support::absolute_path(given)}};
  }
  if (!fs::is_directory(given)) {
    throw support::Error(fmt::format("{} {}", given.string(),
                                     fs::exists(given) ? "is not a folder" : "does not exist"),
                         kAdvice);
  }
  Replacements replaced = sources_that_differ(support::absolute_path(given));
  if (replaced.empty()) {
    throw support::Error(
        fmt::format("no source in {} differs from the working directory's", given.string()),
        kAdvice);
  }
  return replaced;
}

std::optional<std::string> reason_to_replace(const Run& original) {
  static const RE2 gpu_package(
      "No module named '(?:apex|flash_attn|xformers|bitsandbytes|triton|cupy)");
  const auto& failure = original.failure;
  if (needs_cuda(original) || (failure && RE2::PartialMatch(failure->text, gpu_package))) {
    return "the original needs CUDA";
  }
  if (failure && RE2::PartialMatch(failure->text, "No module named 'torch_xla")) {
    return "the original needs torch_xla";
  }
  const bool leaves = failure ? failure->name == "SystemExit" : original.trace.is_over();
  if (leaves && Timeline(original.trace).steps().empty()) {
    return "the original exits before its first step";
  }
  return std::nullopt;
}

}  // namespace

Plan Reference::plan() const {
  return {.backend = is_original ? Backend::cpu : Backend::cpu_with_stand_in,
          .compares = true,
          .replaced = replaced};
}

Reference choose_reference(const ScriptLine& script, const std::optional<fs::path>& given) {
  if (script.plays_several()) {
    return {.reason = "the original needs several processes for the torchrun line's batch"};
  }
  if (given)
    return {.is_original = true, .replaced = given_original(script, *given), .is_named = true};
  Replacements replaced;
  for (const port::OriginalFile& file : port::original_files(script.anchor())) {
    if (!file.copy) continue;
    if (file.edited_since) {
      return {.reason =
                  fmt::format("{} was edited after the port", support::display_path(file.path))};
    }
    replaced[file.path] = *file.copy;
  }
  if (replaced.empty()) return {.reason = "no original is at hand"};
  return {.is_original = true, .replaced = replaced};
}

bool needs_cuda(const Run& run) {
  static const RE2 in_message(
      R"((?i)cuda|nccl|nvidia|\bgpus?\b|accelerator device|no accelerator)");
  static const RE2 in_line(R"(\bcuda\b|is_cuda|\.accelerator\.)");
  static const RE2 about_xla(R"((?i)(?:^|[^/])\bxla\b)");
  if (!run.failure) return false;
  const auto& [name, text, at, library] = *run.failure;
  // On a line that mentions CUDA, a missing name or file is still a fault of its own.
  const bool may_be_the_device = support::is_one_of(
      name, {"AssertionError", "RuntimeError", "ValueError", "ZeroDivisionError", "SystemExit"});
  if (support::is_one_of(name, {"FileNotFoundError", "NameError", "SyntaxError"})) return false;
  // An error that is about XLA often lists CUDA among the devices that would have worked.
  if (RE2::PartialMatch(text, about_xla)) return false;
  return RE2::PartialMatch(text, in_message) ||
         (may_be_the_device && RE2::PartialMatch(run.trace.locate(at).line_text, in_line));
}

std::optional<Reference> successor(const Reference& reference, const Run& run) {
  if (!reference.is_original || (reference.is_named && !run.failure)) return std::nullopt;
  const auto reason = reason_to_replace(run);
  return reason ? std::optional(Reference{.reason = *reason}) : std::nullopt;
}

}  // namespace tpuport::verify
