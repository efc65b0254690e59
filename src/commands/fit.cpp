#include "commands/fit.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "commands/time_limit.hpp"
#include "env/choice.hpp"
#include "env/interpreter.hpp"
#include "env/libtpu.hpp"
#include "fit/advice.hpp"
#include "fit/search.hpp"
#include "fit/sizing.hpp"
#include "fit/timing.hpp"
#include "project/files.hpp"
#include "support/error.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;
using Chips = std::vector<const fit::Chip*>;

/// Where a search starts if the arguments give no value. Batch normalisation refuses 1.
constexpr int kFirstValue = 8;

const fit::Chip& one_chip(const std::string& name) {
  const fit::Slice slice = fit::parse_slice(name);
  if (!name.contains('-') || slice.chip_count == 1) return *slice.chip;
  throw support::Error(
      fmt::format("{} has {} chips, and a script can be sized only for one", name,
                  slice.chip_count),
      fmt::format(
          "Use --chip {}. Under data parallelism, each chip needs that much for its own batch.",
          slice.chip->name));
}

Chips chosen_chips(const FitOptions& options) {
  Chips chosen;
  for (const std::string& name : options.chips) {
    if (const fit::Chip& chip = one_chip(name); std::ranges::count(chosen, &chip) == 0)
      chosen.push_back(&chip);
  }
  if (!chosen.empty()) return chosen;
  if (options.search || options.time) return {&fit::chip_named("v5e"), &fit::chip_named("v6e")};
  for (const fit::Chip& chip : fit::chips()) chosen.push_back(&chip);
  return chosen;
}

/// One command's captures and compiles.
class Session {
 public:
  Session(const FitOptions& options, verify::ScriptLine script, fit::CaptureOptions how,
          const fs::path& root)
      : options_(options),
        script_(std::move(script)),
        how_(std::move(how)),
        compiler_(env::find_libtpu(how_.python, root), how_.deadline),
        prices_(script_.anchor()) {}

  fit::Result run(const Chips& chips) {
    const int start =
        options_.search
            ? fit::value_of_flag(script_.arguments, *options_.search).value_or(kFirstValue)
            : 0;
    const fit::Capture& first = capture(start);
    fit::Result result{.obstacle = first.obstacle(),
                       .is_dry = first.is_dry(),
                       .notes = first.notes(),
                       .searched_flag = options_.search.value_or("")};
    if (!script_.synthetic_shapes.empty()) {
      result.notes.push_back(fmt::format("Unproven is {}.", kUnprovenData));
    }
    if (result.obstacle) return result;

    result.chips = fit::size(first, chips, compiler_, how_.progress);
    if (options_.search) {
      for (fit::ChipFit& chip : result.chips) chip = searched(chip, start);
    } else if (options_.time) {
      fit::estimate_times(result.chips, first, compiler_, prices_, how_.progress);
    }
    const fit::Habits habits{first.trains(), first.uses_half_precision(),
                             how_.stack == env::Stack::jax};
    for (fit::ChipFit& chip : result.chips) {
      if (chip.verdict == fit::Verdict::too_big)
        chip.advice = fit::advise(chip, result.chips, habits);
    }
    return result;
  }

 private:
  /// With this value of the searched flag, if there is one.
  const fit::Capture& capture(int value) {
    if (const auto found = captures_.find(value); found != captures_.end()) return found->second;
    verify::ScriptLine script = script_;
    if (options_.search)
      script.arguments = fit::with_flag(script.arguments, *options_.search, value);
    how_.progress(
        fmt::format("capturing the steps of {}{}", script.target,
                    options_.search ? fmt::format(" with {} {}", *options_.search, value) : ""));
    return captures_.try_emplace(value, script, how_).first->second;
  }

  /// The chip's figures at the largest value that fits, or else at the smallest that was tried.
  fit::ChipFit searched(const fit::ChipFit& at_start, int start) {
    std::map<int, fit::ChipFit> fits = {{start, at_start}};
    const auto attempt = [&](int value) -> std::expected<fit::Trial, std::string> {
      const fit::Capture& steps = capture(value);
      if (steps.obstacle()) return std::unexpected(steps.obstacle()->cause);
      if (!fits.contains(value))
        fits[value] = fit::size(steps, {&at_start.chip, 1}, compiler_, how_.progress).front();
      const fit::ChipFit& sized = fits[value];
      if (sized.verdict == fit::Verdict::unknown) return std::unexpected(sized.failure);
      if (sized.verdict == fit::Verdict::refused)
        return std::unexpected(sized.refusals.front().cause);
      return fit::Trial{value, sized.verdict, sized.memory()};
    };
    fit::Search search = fit::search(start, at_start.chip->usable_bytes_per_device(), attempt);
    auto [value, result] = search.largest > 0 ? *fits.find(search.largest) : *fits.begin();
    result.search = std::move(search);
    if (options_.time)
      fit::estimate_times({&result, 1}, capture(value), compiler_, prices_, how_.progress);
    return result;
  }

  const FitOptions& options_;
  verify::ScriptLine script_;
  fit::CaptureOptions how_;
  fit::Compiler compiler_;
  fit::Prices prices_;
  std::map<int, fit::Capture> captures_;
};

}  // namespace

fit::Result fit(const FitOptions& options, const std::function<void(std::string_view)>& progress) {
  env::require_libtpu_platform();
  const auto deadline = deadline_after(options.time_limit_seconds);
  const Chips chips = chosen_chips(options);
  if (options.search && !RE2::FullMatch(*options.search, R"([-+]*\w[\w.-]*)")) {
    throw support::Error(fmt::format("--search is `{}`", *options.search),
                         "Name a flag of the script's, as in --search=--batch-size.");
  }
  verify::ScriptLine script = verify::parse_script_line(options.script_line);
  script.synthetic_shapes = synthetic_shapes(options.data);
  const fs::path root = project::find_root(script.anchor());
  const env::Stack stack =
      options.stack ? *options.stack
                    : env::local_stack(env::stack_of(script.target, script.is_module, root));

  std::mutex one_at_a_time;
  const fit::CaptureOptions how = {
      .python = env::find_interpreter(options.python, root, stack).path,
      .stack = stack,
      .is_dry = options.is_dry,
      .deadline = deadline,
      .progress = [&](std::string_view message) {
        const std::scoped_lock lock(one_at_a_time);
        progress(message);
      }};
  return Session(options, std::move(script), how, root).run(chips);
}

fit::Serving fit_model(const std::string& name_or_folder, const std::vector<std::string>& slices,
                       const fit::ServingOptions& options) {
  std::vector<fit::Slice> chosen;
  chosen.reserve(slices.size());
  for (const std::string& name : slices) chosen.push_back(fit::parse_slice(name));
  if (slices.empty()) {
    for (const fit::Chip& chip : fit::chips()) {
      for (const int count : chip.host_sizes) chosen.push_back({&chip, count});
    }
  }
  fit::check(options, chosen);
  fit::Serving serving = fit::size_for_serving(fit::read_model(name_or_folder), chosen, options);
  // Unasked, a larger slice is of no interest if the model's heads cannot be split over it.
  std::erase_if(serving.placements, [&](const fit::Placement& one) {
    return slices.empty() && one.slice != fit::smallest_slice(*one.slice.chip) &&
           one.tensor_parallel_size < one.slice.chip_count * one.slice.chip->devices;
  });
  return serving;
}

}  // namespace tpuport::commands
