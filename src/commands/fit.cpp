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
#include "fit/host_time.hpp"
#include "fit/job_chips.hpp"
#include "fit/search.hpp"
#include "fit/sizing.hpp"
#include "fit/timing.hpp"
#include "project/files.hpp"
#include "support/error.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;
using Slices = std::vector<fit::Slice>;

/// Where a search starts if the arguments give no value. Batch normalisation refuses 1.
constexpr int kFirstValue = 8;

/// Each is a virtual device while the script is captured.
constexpr int kMostDevices = 256;

constexpr std::string_view kWithoutCompiler =
    env::kPlatformHasLibtpu
        ? "libtpu, the TPU compiler, is not installed. For its exact figures, run `tpuport env "
          "--libtpu-only` (140 MB, under the Google Cloud terms of service)."
        : "libtpu, the TPU compiler, exists only for x86-64 Linux. For its exact figures, name "
          "such a machine with --on.";

bool has_several(const Slices& slices) {
  return std::ranges::any_of(slices, [](const fit::Slice& slice) { return slice.chip_count > 1; });
}

/// A chip's name alone means one chip, even where that cannot be rented.
fit::Slice slice_named(const std::string& name) {
  const fit::Slice slice = fit::parse_slice(name);
  if (!name.contains('-')) return {slice.chip, 1};
  if (slice.devices() <= kMostDevices) return slice;
  throw support::Error(fmt::format("{} has {} devices", name, slice.devices()),
                       fmt::format("A script can be sized for up to {}.", kMostDevices));
}

/// With ranks, a chip's name means the slice that has one for each.
Slices slices_for_ranks(const FitOptions& options, const verify::ScriptLine& script) {
  std::vector<std::string> names = options.chips;
  for (const fit::Chip& chip : fit::chips()) {
    const bool is_wanted =
        !(options.search || options.time) || chip.name == "v5e" || chip.name == "v6e";
    if (options.chips.empty() && is_wanted && fit::slice_for_ranks(chip, script.ranks))
      names.emplace_back(chip.name);
  }
  if (names.empty()) names = {"v6e"};  // whose error says what would fit
  Slices chosen;
  for (const std::string& name : names) {
    verify::ScriptLine tried = script;
    if (const fit::Slice slice = fit::choose_slice(tried, name);
        std::ranges::count(chosen, slice) == 0)
      chosen.push_back(slice);
  }
  return chosen;
}

Slices chosen_slices(const FitOptions& options, const verify::ScriptLine& script) {
  if (script.ranks > 1 && (!script.fsdp || options.chips.empty()))
    return slices_for_ranks(options, script);
  Slices chosen;
  for (const std::string& name : options.chips) {
    if (const fit::Slice slice = slice_named(name); std::ranges::count(chosen, slice) == 0)
      chosen.push_back(slice);
  }
  if (options.fsdp && !has_several(chosen)) {
    throw support::Error("--fsdp splits the weights over several chips",
                         "Name a slice, as in --chip v6e-8.");
  }
  if (!chosen.empty()) return chosen;
  if (options.search || options.time) return {slice_named("v5e"), slice_named("v6e")};
  for (const fit::Chip& chip : fit::chips()) chosen.push_back({&chip, 1});
  return chosen;
}

/// A sentence if the graphs come from another torch than the project's; else empty.
std::string other_torch_of(const verify::ScriptLine& script, const fs::path& root) {
  if (script.stack == env::Stack::jax) return "";
  const env::Needs needs = env::torch_needs_of(script.target, script.is_module, root);
  const env::Stack own = env::stack_of(script.target, script.is_module, root);
  const auto stack = env::torch_stack_of(needs, own);
  if (!stack || (own == env::Stack::torch_xla && !stack->changes_torch)) return "";
  return fmt::format(
      "The stack is {}.{}", stack->sentence,
      own == env::Stack::torch_xla
          ? ""
          : " Only torch_xla gives graphs without a chip, so `fit` runs the script on "
            "torch 2.9 and sizes each step as one compiled graph. Outside "
            "torch.compile, TorchTPU may need more.");
}

fs::path python_for(const FitOptions& options, const verify::ScriptLine& script,
                    const fs::path& root, const std::string& other_torch) {
  try {
    return env::find_interpreter(options.python, root, script.stack).path;
  } catch (const support::Error& error) {
    if (other_torch.empty()) throw;
    throw support::Error(fmt::format("{}\n{}", error.what(), other_torch),
                         "Run `tpuport env --stack torch_xla` to build such an environment.");
  }
}

/// One command's captures and compiles.
class Session {
 public:
  Session(const FitOptions& options, verify::ScriptLine script, fit::CaptureOptions how,
          const fs::path& root)
      : options_(options),
        script_(std::move(script)),
        how_(std::move(how)),
        prices_(script_.anchor()) {
    if (options.estimates) return;
    if (const auto library = env::find_libtpu(how_.python, root))
      compiler_.emplace(*library, how_.deadline);
  }

  fit::Result run(const Slices& slices) {
    const int start =
        options_.search
            ? fit::value_of_flag(script_.arguments, *options_.search).value_or(kFirstValue)
            : 0;
    fit::Result result{.is_estimate = !compiler_, .searched_flag = options_.search.value_or("")};
    std::map<int, Slices> by_devices;
    for (const fit::Slice& slice : slices) by_devices[slice.devices()].push_back(slice);
    for (const auto& [devices, alike] : by_devices) {
      add(alike, start, result);
      if (result.obstacle) return result;
    }
    if (!script_.synthetic_shapes.empty()) {
      result.notes.push_back(fmt::format("Unproven is {}.", kUnprovenData));
    }
    if (!compiler_ && !options_.estimates) result.notes.emplace_back(kWithoutCompiler);
    for (fit::ChipFit& chip : result.chips) {
      if (chip.verdict == fit::Verdict::too_big) advise(chip, start, result);
    }
    return result;
  }

 private:
  /// Slices with the same number of devices share a capture.
  void add(const Slices& alike, int start, fit::Result& result) {
    const fit::Capture& first = capture(start, alike.front());
    result.obstacle = first.obstacle();
    result.unsized = first.unsized();
    result.is_dry &= first.is_dry();
    for (const std::string& note : first.notes()) {
      if (std::ranges::count(result.notes, note) == 0) result.notes.push_back(note);
    }
    if (result.obstacle) return result.chips.clear();

    std::vector<fit::ChipFit> fits = size(first, alike);
    if (options_.search) {
      for (fit::ChipFit& chip : fits) chip = searched(chip, start);
    } else if (options_.time) {
      add_times(fits, start);
    }
    result.chips.insert(result.chips.end(), fits.begin(), fits.end());
  }

  std::vector<fit::ChipFit> size(const fit::Capture& steps, std::span<const fit::Slice> slices) {
    return compiler_ ? fit::size(steps, slices, *compiler_, how_.progress)
                     : fit::size_by_estimate(steps, slices);
  }

  void add_times(std::span<fit::ChipFit> fits, int value) {
    const fit::Capture& steps = capture(value, fits.front().slice());
    if (compiler_) fit::estimate_times(fits, steps, *compiler_, prices_, how_.progress);
    for (fit::ChipFit& chip : fits) {
      if (!compiler_) chip.why_no_time = "only the TPU compiler can count its cycles";
      // JAX traces a step only once, and a slice has no time to compare with.
      if (runs(chip.verdict) && chip.chip_count == 1 && script_.stack != env::Stack::jax)
        add_host_time(chip, steps, value);
    }
  }

  void add_host_time(fit::ChipFit& chip, const fit::Capture& steps, int value) {
    if (!steps.trains()) {
      chip.why_no_host_time = "it is measured only for a script that trains";
      return;
    }
    const std::pair key(value, chip.slice().devices());
    if (!host_times_.contains(key))
      host_times_[key] = fit::measure_host(script_for(value, chip.slice()), chip, how_);
    if (const auto& measured = host_times_[key]) {
      chip.host_seconds = *measured;
    } else {
      chip.why_no_host_time = measured.error();
    }
  }

  void advise(fit::ChipFit& chip, int start, const fit::Result& result) {
    const fit::Capture& steps = capture(start, chip.slice());
    const fit::Habits habits{steps.trains(), steps.uses_half_precision(),
                             script_.stack == env::Stack::jax,
                             options_.fsdp && chip.chip_count > 1};
    chip.advice = fit::advise(chip, result.chips, habits);
    if (!habits.uses_jax) chip.with_fsdp = fit::slice_for_fsdp(chip, habits);
  }

  /// With this value of the searched flag, if there is one.
  [[nodiscard]] verify::ScriptLine script_for(int value, const fit::Slice& slice) const {
    verify::ScriptLine script = script_;
    script.chips = slice.devices();
    if (script.takes_every_chip) script.set_ranks(script.chips);
    if (options_.search)
      script.arguments = fit::with_flag(script.arguments, *options_.search, value);
    return script;
  }

  const fit::Capture& capture(int value, const fit::Slice& slice) {
    const std::pair key(value, slice.devices());
    if (const auto found = captures_.find(key); found != captures_.end()) return found->second;
    const verify::ScriptLine script = script_for(value, slice);
    how_.progress(
        fmt::format("capturing the steps of {}{}{}", script.target,
                    options_.search ? fmt::format(" with {} {}", *options_.search, value) : "",
                    script.chips > 1 ? fmt::format(" on {} devices", script.chips) : ""));
    return captures_.try_emplace(key, script, how_).first->second;
  }

  /// The chip's figures at the largest value that fits, or else at the smallest that was tried.
  fit::ChipFit searched(const fit::ChipFit& at_start, int start) {
    const fit::Slice slice = at_start.slice();
    std::map<int, fit::ChipFit> fits = {{start, at_start}};
    const auto attempt = [&](int value) -> std::expected<fit::Trial, std::string> {
      const fit::Capture& steps = capture(value, slice);
      if (steps.obstacle()) return std::unexpected(steps.obstacle()->cause);
      if (!fits.contains(value)) fits[value] = size(steps, {&slice, 1}).front();
      const fit::ChipFit& sized = fits[value];
      if (sized.verdict == fit::Verdict::unknown && !sized.failure.empty())
        return std::unexpected(sized.failure);
      if (sized.verdict == fit::Verdict::refused)
        return std::unexpected(sized.refusals.front().cause);
      return fit::Trial{value, sized.verdict, sized.memory()};
    };
    fit::Search search = fit::search(start, at_start.chip->usable_bytes_per_device(), attempt);
    auto [value, result] = search.largest > 0 ? *fits.find(search.largest) : *fits.begin();
    result.search = std::move(search);
    if (options_.time) add_times({&result, 1}, value);
    return result;
  }

  const FitOptions& options_;
  verify::ScriptLine script_;
  fit::CaptureOptions how_;
  std::optional<fit::Compiler> compiler_;
  fit::Prices prices_;
  std::map<std::pair<int, int>, fit::Capture> captures_;
  std::map<std::pair<int, int>, std::expected<double, std::string>> host_times_;
};

}  // namespace

fit::Result fit(const FitOptions& options, const support::Progress& progress) {
  const auto deadline = verify::Probe::Clock::now() + time_limit_of(options.time_limit_seconds);
  if (options.search && !RE2::FullMatch(*options.search, R"([-+]*\w[\w.-]*)")) {
    throw support::Error(fmt::format("--search is `{}`", *options.search),
                         "Name a flag of the script's, as in --search=--batch-size.");
  }
  verify::ScriptLine script = verify::parse_script_line(options.script_line);
  script.synthetic_shapes = synthetic_shapes(options.data);
  script.allows_network = options.data.allows_network;
  const fs::path root = project::find_root(script.anchor());
  script.stack = options.stack
                     ? *options.stack
                     : env::local_stack(env::stack_to_trace(script.target, script.is_module, root));
  script.fsdp = options.fsdp;
  const std::string other_torch = other_torch_of(script, root);
  fit::find_ranks(script, root);
  const Slices slices = chosen_slices(options, script);
  if (script.stack == env::Stack::jax && has_several(slices)) {
    throw support::Error("a JAX script can be sized only for one chip",
                         "Name the chip alone, as in --chip v6e, and give it one chip's batch.");
  }

  std::mutex one_at_a_time;
  const fit::CaptureOptions how = {.python = python_for(options, script, root, other_torch),
                                   .is_dry = options.is_dry,
                                   .deadline = deadline,
                                   .progress = [&](std::string_view message) {
                                     const std::scoped_lock lock(one_at_a_time);
                                     progress(message);
                                   }};
  fit::Result result = Session(options, std::move(script), how, root).run(slices);
  if (other_torch.empty()) return result;
  result.notes.push_back(other_torch);
  if (result.obstacle) result.obstacle->next_step += " " + other_torch;
  return result;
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
