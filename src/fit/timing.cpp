#include "fit/timing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "support/parallel.hpp"

namespace tpuport::fit {
namespace {

std::string why_not(const Compilation& compilation) {
  if (!compilation.failure.empty()) return compilation.failure;
  if (!compilation.refusal.empty()) return "the compiler refused it: " + compilation.refusal;
  if (compilation.has_loop) return "the step has a loop, whose body the compiler counts only once";
  if (compilation.has_custom_kernel) {
    return "the step has a custom kernel, of whose cycles the compiler knows nothing";
  }
  return "";
}

std::string why_not(std::span<const Compilation> compilations) {
  if (compilations.empty()) return "no graph belongs to a repeated step";
  for (const Compilation& compilation : compilations) {
    if (std::string reason = why_not(compilation); !reason.empty()) return reason;
  }
  return "";
}

}  // namespace

StepTime step_time(std::span<const Graph> graphs, std::span<const Compilation> compilations,
                   const Chip& chip, const Prices& prices) {
  StepTime time;
  for (std::size_t i = 0; i < graphs.size(); ++i) {
    const double runs = graphs[i].runs_per_step;
    const Compilation& compilation = compilations[i];
    time.seconds += runs * static_cast<double>(compilation.cycles) / (chip.gigahertz * 1e9);
    time.compute_seconds += runs * compilation.flops * chip.devices / (chip.bf16_teraflops * 1e12);
    time.memory_seconds +=
        runs * compilation.bytes_accessed * chip.devices / (chip.gigabytes_per_second * 1e9);
  }
  for (const Provisioning model : kProvisioningModels) {
    if (const auto price = prices.of(smallest_slice(chip), model)) {
      time.costs.push_back({model, *price, price->per_hour * time.seconds * 1000 / 3600});
    }
  }
  return time;
}

void estimate_times(std::span<ChipFit> fits, const Capture& capture, const Compiler& compiler,
                    const Prices& prices, const Progress& progress) {
  std::vector<Graph> graphs;
  std::ranges::copy_if(capture.graphs(), std::back_inserter(graphs),
                       [](const Graph& graph) { return graph.runs_per_step > 0; });
  std::vector<ChipFit*> timed;
  std::vector<std::vector<Compilation>> compilations;
  for (ChipFit& fit : fits) {
    if (!runs(fit.verdict)) continue;
    if (fit.chip_count > 1) {
      fit.why_no_time = "the compiler counts no cycles for the traffic between chips";
      continue;
    }
    // The quick answers are in the cache, and may already rule the long compile out.
    std::vector<Compilation> quick;
    quick.reserve(graphs.size());
    for (const Graph& graph : graphs) {
      quick.push_back(compiler.compile(capture.file_of(graph), fit.slice(), Depth::memory));
    }
    fit.why_no_time = why_not(quick);
    if (!fit.why_no_time.empty()) continue;
    timed.push_back(&fit);
    compilations.push_back(std::move(quick));
  }

  const auto compile = [&](std::size_t job) {
    const std::size_t graph = job / timed.size();
    const std::size_t chip = job % timed.size();
    progress(fmt::format("compiling in full for {}, which may take minutes: {}",
                         timed[chip]->chip->name, graphs[graph].name));
    compilations[chip][graph] =
        compiler.compile(capture.file_of(graphs[graph]), timed[chip]->slice(), Depth::full);
  };
  support::parallel_for(graphs.size() * timed.size(), compile,
                        Compiler::parallel_jobs(Depth::full));

  for (std::size_t i = 0; i < timed.size(); ++i) {
    ChipFit& fit = *timed[i];
    fit.why_no_time = why_not(compilations[i]);
    if (!fit.why_no_time.empty()) continue;
    fit.time = step_time(graphs, compilations[i], *fit.chip, prices);
    if (fit.time->seconds > 0) continue;
    fit.time.reset();
    fit.why_no_time = "the compiler gave no count of cycles";
  }
}

}  // namespace tpuport::fit
