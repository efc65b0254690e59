#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include "fit/advice.hpp"
#include "project/secrets.hpp"
#include "report/fit.hpp"
#include "report/layout.hpp"
#include "support/text.hpp"

namespace tpuport::report {
namespace {

using fit::ChipFit;
using fit::size_text;
using support::Painter;
using support::printable;
using support::Style;

constexpr std::size_t kLongestCode = 60;

std::string place_text(const finding::Location& location) {
  return location.path.empty() ? "" : printable(fmt::format("{}:{}", location.path, location.line));
}

std::string code_text(const finding::Location& location, Painter paint) {
  const std::string code = project::mask_secrets(support::trim(location.line_text));
  if (code.empty()) return "";
  std::size_t end = 0;
  while (end < std::min(code.size(), kLongestCode))
    end += std::max<std::size_t>(support::utf8_length(code.substr(end)), 1);
  return paint(Style::dim, printable(code.substr(0, end)) + (end < code.size() ? "..." : ""));
}

std::string section(const std::string& heading, const std::string& body, Painter paint) {
  return body.empty() ? "" : fmt::format("{}\n{}\n", paint(Style::bold, heading), body);
}

std::string obstacle_text(const fit::Obstacle& obstacle, Painter paint) {
  std::string text = fmt::format("  {}\n", printable(project::mask_secrets(obstacle.cause)));
  if (!obstacle.location.path.empty()) {
    text += fmt::format("    at {}  {}\n", place_text(obstacle.location),
                        code_text(obstacle.location, paint));
  }
  return text + fmt::format("  {}: {}\n", paint(Style::cyan, "help"), obstacle.next_step);
}

std::string chip_table(const fit::Result& result, Painter paint) {
  std::vector<Column> columns = {{"chip"}, {"verdict"}};
  if (!result.searched_flag.empty())
    columns.push_back({"largest " + result.searched_flag, Align::right});
  for (const auto* heading :
       {"needs", "usable", "weights", "optimizer", "other kept", "temporaries"}) {
    columns.push_back({heading, Align::right});
  }
  std::vector<Row> rows;
  bool is_qualified = false;
  for (const ChipFit& chip : result.chips) {
    Row& row = rows.emplace_back(Row{chip.name(), verdict_cell(chip.verdict, paint)});
    if (result.is_estimate && chip.verdict != fit::Verdict::unknown &&
        chip.memory().state() <= chip.chip->usable_bytes_per_device())
      row.back() = "likely " + row.back();
    is_qualified |= runs(chip.verdict) && !result.unsized.empty();
    if (runs(chip.verdict) && !result.unsized.empty()) row.back() += " so far";
    if (const auto& search = chip.search) {
      row.push_back(
          search->largest == 0
              ? "none"
              : fmt::format("{}{}", search->cut_short.empty() ? "" : "at least ", search->largest));
    }
    const auto cell = [&](std::int64_t bytes, std::int64_t uncertain = 0) {
      return chip.graphs.empty() ? "-" : range_text(bytes, uncertain);
    };
    const fit::Memory memory = chip.memory();
    row.insert(row.end(), {cell(memory.total(), memory.uncertain),
                           size_text(chip.chip->usable_bytes_per_device()), cell(memory.weights),
                           cell(memory.optimizer), cell(memory.kept),
                           cell(memory.temporaries, memory.uncertain)});
  }
  return table(columns, rows, paint) +
         (is_qualified ? fmt::format("  {}\n", printable(result.unsized)) : "");
}

std::string graph_table(const ChipFit& chip, Painter paint) {
  std::vector<Row> rows;
  rows.reserve(chip.graphs.size());
  for (const fit::GraphFit& graph : chip.graphs) {
    std::vector<std::string> remarks;
    if (graph.outside > graph.memory.total() / 100)
      remarks.push_back(size_text(graph.outside) + " of it outside the graph");
    if (graph.recomputations > 0)
      remarks.push_back(support::count_of(graph.recomputations, "value") + " recomputed");
    rows.push_back({range_text(graph.memory.total(), graph.memory.uncertain), printable(graph.name),
                    place_text(graph.location), fmt::to_string(fmt::join(remarks, ", "))});
  }
  return table({{"", Align::right}, {}, {}, {}}, rows, paint);
}

std::string source_text(const fit::LargeBuffers& buffers) {
  if (buffers.are_inputs) return "inputs";
  if (buffers.location.path.empty()) return "the compiler";
  return fmt::format("{}{}{}", buffers.are_gradients ? "gradient of " : "",
                     buffers.layer.empty() ? "" : buffers.layer + " at ",
                     place_text(buffers.location));
}

std::string buffer_table(const ChipFit& chip, Painter paint) {
  if (chip.buffers.empty()) return "";
  std::vector<Row> rows;
  rows.reserve(chip.buffers.size());
  for (const fit::LargeBuffers& buffers : chip.buffers) {
    rows.push_back({size_text(buffers.bytes),
                    fmt::format("{}%", 100 * buffers.padding / buffers.bytes),
                    fmt::format("{} x {}", buffers.count, printable(buffers.shape)),
                    source_text(buffers), code_text(buffers.location, paint)});
  }
  return table({{"size", Align::right}, {"padding", Align::right}, {"arrays"}, {"from"}, {}}, rows,
               paint);
}

/// The chip on which memory is scarcest among those that were sized.
const ChipFit* chip_to_detail(const fit::Result& result) {
  const auto scarcest = std::ranges::min_element(result.chips, {}, [](const ChipFit& chip) {
    return std::pair(chip.graphs.empty(), chip.chip->usable_gib);
  });
  return scarcest == result.chips.end() || scarcest->graphs.empty() ? nullptr : &*scarcest;
}

std::string refusals(const fit::Result& result, Painter paint) {
  std::vector<std::string> texts;
  for (const ChipFit& chip : result.chips) {
    for (const fit::Obstacle& refusal : chip.refusals) {
      if (std::string text = obstacle_text(refusal, paint); std::ranges::count(texts, text) == 0)
        texts.push_back(text);
    }
  }
  return section("The TPU compiler refuses", fmt::to_string(fmt::join(texts, "")), paint);
}

/// For the largest chip that is too small; a smaller one needs all that and more.
std::string advice(const fit::Result& result, Painter paint) {
  const auto largest = std::ranges::max_element(result.chips, {}, [](const ChipFit& chip) {
    return chip.advice.empty() ? 0 : chip.chip->usable_bytes_per_device();
  });
  return bullet_list(fmt::format("What would fit a {}", largest->name()), largest->advice, paint);
}

std::string cost_cell(const fit::StepTime& time, fit::Provisioning model) {
  const auto cost = std::ranges::find(time.costs, model, &fit::Cost::model);
  return cost == time.costs.end() ? "-" : dollars_text(cost->per_thousand_steps);
}

std::string milliseconds(double seconds) {
  return fmt::format("{:.{}f} ms", 1000 * seconds, seconds < 0.01 ? 3 : 1);
}

std::string time_table(const fit::Result& result, Painter paint) {
  std::vector<Column> columns = {{"slice"},
                                 {"step", Align::right},
                                 {"host", Align::right},
                                 {"bound by"},
                                 {"of peak FLOP/s", Align::right}};
  for (const fit::Provisioning model : fit::kProvisioningModels)
    columns.push_back({std::string(provisioning_name(model)), Align::right});
  columns.push_back({"prices"});
  std::vector<Row> rows;
  for (const ChipFit& chip : result.chips) {
    if (!chip.time) continue;
    const fit::StepTime& time = *chip.time;
    Row& row =
        rows.emplace_back(Row{smallest_slice(*chip.chip).name(), milliseconds(time.seconds),
                              chip.host_seconds ? milliseconds(*chip.host_seconds) : "-",
                              std::string(chip.limited_by() == "host" ? "host" : time.bound()),
                              fmt::format("{:.0f}%", 100 * time.compute_seconds / time.seconds)});
    std::vector<std::string> sources;
    for (const fit::Provisioning model : fit::kProvisioningModels)
      row.push_back(cost_cell(time, model));
    for (const fit::Cost& cost : time.costs) {
      if (std::ranges::count(sources, cost.price.source) == 0) sources.push_back(cost.price.source);
    }
    row.push_back(printable(fmt::to_string(fmt::join(sources, "; "))));
  }
  if (rows.empty()) return "";
  return section("Estimated time on one device, and cost of 1,000 steps if the host keeps up",
                 table(columns, rows, paint), paint);
}

std::string search_note(const ChipFit& chip) {
  std::vector<fit::Trial> trials = chip.search->trials;
  std::ranges::sort(trials, {}, &fit::Trial::value);
  std::vector<std::string> items;
  items.reserve(trials.size());
  for (const fit::Trial& trial : trials)
    items.push_back(fmt::format("{} {} ({})", trial.value, verdict_name(trial.verdict),
                                range_text(trial.memory.total(), trial.memory.uncertain)));
  const std::string& reason = chip.search->cut_short;
  return fmt::format("Tried on {}: {}{}.", chip.name(), fmt::join(items, ", "),
                     reason.empty() ? "" : "; then stopped, as " + reason);
}

std::vector<std::string> notes(const fit::Result& result) {
  std::vector<std::string> notes = estimate_notes(result);
  notes.insert(notes.end(), result.notes.begin(), result.notes.end());
  for (const ChipFit& chip : result.chips) {
    const std::string name = chip.name();
    if (chip.search && !chip.search->trials.empty()) notes.push_back(search_note(chip));
    if (!chip.failure.empty()) notes.push_back(fmt::format("On {}, {}.", name, chip.failure));
    if (!chip.why_no_time.empty())
      notes.push_back(fmt::format("No time is given for {}: {}.", name, chip.why_no_time));
    if (chip.chip->devices > 1)
      notes.push_back(fmt::format("A {} chip is {} devices; the figures are for one.",
                                  chip.chip->name, chip.chip->devices));
  }
  std::ranges::copy(host_notes(result), std::back_inserter(notes));
  if (std::ranges::count(result.chips, fit::Verdict::tight, &ChipFit::verdict) > 0) {
    notes.emplace_back(
        "Tight means that the compiler computes some values twice to make room, which costs time.");
  }
  return notes;
}

}  // namespace

std::string_view verdict_name(fit::Verdict verdict) {
  constexpr std::array<std::string_view, 5> kNames = {"fits", "tight", "too-big", "refused",
                                                      "unknown"};
  return kNames.at(std::to_underlying(verdict));
}

std::string dollars_text(double dollars) {
  const int decimals = dollars > 0 ? 1 - static_cast<int>(std::floor(std::log10(dollars))) : 0;
  return fmt::format("${:.{}f}", dollars, std::max(decimals, 2));
}

std::string range_text(std::int64_t top, std::int64_t uncertain) {
  return uncertain == 0 ? size_text(top)
                        : fmt::format("{} to {}", size_text(top - uncertain), size_text(top));
}

std::vector<std::string> host_notes(const fit::Result& result) {
  std::vector<std::string> notes;
  const auto add = [&](std::string note) {
    if (std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
  };
  for (const ChipFit& chip : result.chips) {
    if (!chip.why_no_host_time.empty())
      add(fmt::format("The host's time is not given: {}.", chip.why_no_host_time));
    if (!chip.host_seconds) continue;
    add(fmt::format("The host needs {} for a step, as measured on this machine's processor.",
                    milliseconds(*chip.host_seconds)));
    if (!chip.time) continue;
    const double ratio = *chip.host_seconds / chip.time->seconds;
    add(chip.limited_by() == "host"
            ? fmt::format("On a {}, the host limits the speed: a step takes and costs about {:.1f} "
                          "times the estimate. A larger batch would keep the chip busier.",
                          chip.name(), ratio)
            : fmt::format("On a {}, the chip limits the speed, and the host keeps up with it.",
                          chip.name()));
  }
  return notes;
}

std::vector<std::string> estimate_notes(const fit::Result& result) {
  if (!result.is_estimate) return {};
  std::vector<std::string> notes = {
      "The weights and the optimizer's state are exact. The temporaries are an estimate, whose "
      "range was fitted to a few compiled models. It cannot show an operation that the compiler "
      "refuses."};
  for (const ChipFit& chip : result.chips) {
    if (chip.verdict == fit::Verdict::unknown && chip.failure.empty()) {
      notes.push_back(fmt::format("A {}'s memory lies within the range, so it may or may not fit.",
                                  chip.name()));
    }
  }
  if (!result.searched_flag.empty())
    notes.emplace_back("The largest value is the last whose whole range fits. More may fit too.");
  std::map<double, std::vector<std::string>> times;
  for (const ChipFit& chip : result.chips) {
    if (chip.flops > 0) {
      const bool is_short = chip.flops_seconds() < 1e-4;
      times[chip.flops].push_back(fmt::format("{:.3g} {} on a {}",
                                              (is_short ? 1e6 : 1e3) * chip.flops_seconds(),
                                              is_short ? "microseconds" : "ms", chip.name()));
    }
  }
  for (const auto& [flops, each] : times) {
    notes.push_back(fmt::format(
        "A step's matrix multiplications and convolutions are {:.3g} FLOPs on each device. At "
        "the peak rate they alone take {}. A real step takes longer.",
        flops, fmt::join(each, ", ")));
  }
  return notes;
}

std::string verdict_cell(fit::Verdict verdict, Painter paint) {
  constexpr std::array kStyles = {Style::green, Style::yellow, Style::red, Style::red,
                                  Style::yellow};
  return paint(kStyles.at(std::to_underlying(verdict)),
               support::replace_all(verdict_name(verdict), "-", " "));
}

std::string fit_summary(const fit::Result& result, Painter paint) {
  if (!result.obstacle) return chip_table(result, paint);
  return fmt::format("{}\n{}", paint(Style::yellow, "Inconclusive"),
                     obstacle_text(*result.obstacle, paint));
}

std::string fit_text(const fit::Result& result, Painter paint) {
  if (result.obstacle) return fit_summary(result, paint);
  std::string text = section(result.is_estimate ? "Memory, estimated without the TPU compiler"
                                                : "Memory, as compiled for each chip",
                             chip_table(result, paint), paint);
  if (const ChipFit* chip = chip_to_detail(result)) {
    text += section(fmt::format("Graphs on {}", chip->name()), graph_table(*chip, paint), paint);
    text += section(fmt::format("Largest buffers on {} at the peak", chip->name()),
                    buffer_table(*chip, paint), paint);
  }
  return text + refusals(result, paint) + advice(result, paint) + time_table(result, paint) +
         bullet_list("Notes", notes(result), paint);
}

}  // namespace tpuport::report
