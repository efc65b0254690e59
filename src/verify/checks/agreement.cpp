#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/text.hpp"
#include "verify/checks.hpp"
#include "verify/comparison.hpp"
#include "verify/divergence.hpp"

namespace tpuport::verify {

const finding::Rule kDisagreement{
    .code = "RUN007",
    .name = "disagrees-with-cpu",
    .severity = finding::Severity::silently_wrong,
    .effort = finding::Effort::hours,
    .summary = "Losses, gradients, updates or buffers differ from a CPU run's",
    .explanation = R"(`verify` runs the port on XLA and the reference on the CPU, in float32 and
with the same random numbers, and compares the first steps to about 1e-5. Where they differ by more,
it runs the reference again with enlarged rounding errors, and allows what those explain. What is
left is a real difference, and the finding names the first place where it appears.

Some are faults of torch_xla 2.9, which `tpuport port` mends: the gradients of ELU, SELU and CELU,
BatchNorm's running variance, and checkpointed blocks whose input needs no gradient.

```python
nn.ELU()                # on XLA, a gradient of -2.0 at -3, not 0.05
nn.ELU(inplace=True)    # right
```

A loss that parts abruptly from the reference's in a later step is a warning.
)",
};

namespace {

constexpr auto kUsualHelp =
    "Run `tpuport port`, which mends torch_xla's known faults; else compare this line with the "
    "original.";
// Rounding errors grow from step to step, but not by a factor like that between these two.
constexpr double kClose = 1e-5;
constexpr double kApart = 1e-2;

std::string amount(const Difference& difference) {
  const double error = difference.relative_error();
  return error >= 0.01 ? fmt::format("{:.0f}%", 100 * error) : fmt::format("{:.1e}", error);
}

std::string subject(const Difference& difference) {
  switch (difference.quantity) {
    case Quantity::loss:
      return "the loss";
    case Quantity::gradients:
      return "the gradient of " + difference.tensor->label;
    case Quantity::update:
      return "the update of " + difference.tensor->label;
    default:
      return difference.tensor->label;
  }
}

std::string effect(const Difference& difference) {
  if (difference.is_missing) {
    return fmt::format("{} gets no gradient on XLA, though it does on the CPU",
                       difference.tensor->label);
  }
  const std::string when =
      difference.step == 0 ? "before step 1" : fmt::format("in step {}", difference.step);
  return fmt::format("{} differs from the CPU's by {} {}", subject(difference), amount(difference),
                     when);
}

finding::Finding blame_call(const Trace& trace, const Call& call, std::string_view deed,
                            const Difference& difference) {
  if (call.name == "input") {
    return fault(
        kDisagreement, trace, call.at,
        fmt::format("the model is given other data than on the CPU: {}", effect(difference)),
        "Compare how the batch is made with the original.");
  }
  const bool is_layer = !call.layer.empty() && call.made_at != 0;
  return fault(kDisagreement, trace, is_layer ? call.made_at : call.at,
               fmt::format("`{}` {} on XLA: {}", is_layer ? call.layer : call.name, deed,
                           effect(difference)),
               kUsualHelp);
}

finding::Finding explain(const Evidence& evidence, const Difference& difference) {
  const Trace& port = evidence.port.trace;
  const Trace& reference = evidence.reference.trace;
  const Quantity quantity = difference.quantity;
  if (difference.id == 0 && (quantity == Quantity::loss || quantity == Quantity::output)) {
    if (const Call* call = first_wrong_result(port, reference)) {
      return blame_call(port, *call, "is the first to give another result", difference);
    }
  }
  if (difference.id == 0 && quantity == Quantity::gradients && !difference.is_missing) {
    if (const Call* call = first_wrong_gradient(port, reference)) {
      return blame_call(port, *call, "passes a wrong gradient back", difference);
    }
  }
  const bool is_layers = quantity != Quantity::loss && quantity != Quantity::update &&
                         quantity != Quantity::output && difference.tensor->made_at != 0;
  return fault(kDisagreement, port, is_layers ? difference.tensor->made_at : difference.at,
               effect(difference),
               quantity == Quantity::update
                   ? "Compare the optimizer, its learning rate and any clipping with the original."
                   : kUsualHelp);
}

bool has_known_cause(const Evidence& evidence) {
  Result causes;
  check_ties(evidence, causes);
  check_learning(evidence, causes);
  return !causes.failures.empty();
}

std::string what_agrees(const std::vector<Difference>& differences, std::string_view others) {
  std::set<Quantity> quantities;
  std::set<std::size_t> steps;
  double worst = 1e-7;
  bool is_calibrated = false;
  for (const Difference& difference : differences) {
    quantities.insert(difference.quantity);
    if (difference.step > 0) steps.insert(difference.step);
    // Of a tensor that is all rounding error, the relative error says nothing.
    if (difference.allowed < difference.size) worst = std::max(worst, difference.relative_error());
    is_calibrated |= difference.rounding > 0;
  }
  std::vector<std::string_view> names;
  for (const auto& [quantity, name] : {std::pair{Quantity::loss, "losses"},
                                       {Quantity::gradients, "gradients"},
                                       {Quantity::update, "updates"},
                                       {Quantity::buffers, "buffers"},
                                       {Quantity::output, "outputs"}}) {
    if (quantities.contains(quantity)) names.emplace_back(name);
  }
  return fmt::format("{} equal {} in step{} {} (largest difference {:.0e}{})",
                     fmt::join(names, ", "), others, steps.size() == 1 ? "" : "s",
                     fmt::join(steps, ", "), worst,
                     is_calibrated ? ", which rounding explains" : "");
}

void check_later_losses(const Evidence& evidence, Result& result) {
  const Timeline timeline(evidence.port.trace);
  double previous = 0;
  for (std::size_t i = 0; i < result.steps.size(); ++i) {
    const StepRow& row = result.steps[i];
    if (!row.loss || !row.reference_loss) return;
    const double error = std::abs(*row.loss / *row.reference_loss - 1);
    if (previous < kClose && error > kApart) {
      result.warnings.push_back(
          fault(kDisagreement, timeline.trace(), timeline.anchor(timeline.steps()[i]).at,
                fmt::format("the loss equals the CPU's up to step {}, then differs by {:.0f}%", i,
                            100 * error),
                "Look for what happens only then: the end of an epoch, a schedule or a periodic "
                "branch."));
      return;
    }
    previous = std::max(previous, error);
  }
}

}  // namespace

bool needs_calibration(const Evidence& evidence) {
  return !std::ranges::all_of(compare(evidence), &Difference::agrees) && !has_known_cause(evidence);
}

void check_agreement(const Evidence& evidence, Result& result) {
  const std::vector<Difference> differences = compare(evidence);
  const auto first = std::ranges::find_if_not(differences, &Difference::agrees);
  if (first == differences.end()) {
    // Without a TPU or an original, JAX was compared only with itself.
    const bool is_repeat = evidence.is_jax && !evidence.on_tpu && !evidence.source.is_original;
    result.proved.push_back(what_agrees(differences, is_repeat ? "a second run's" : "the CPU's"));
    check_later_losses(evidence, result);
    return;
  }
  if (has_known_cause(evidence)) return;
  finding::Finding found = explain(evidence, *first);
  if (std::ranges::any_of(evidence.jittered, &Run::timed_out)) {
    found.rule = &kNoVerdict;
    found.message += "; time ran out before rounding was ruled out";
    found.help = "Raise --time-limit.";
    result.obstacles.push_back(found);
  } else {
    result.failures.push_back(found);
  }
}

}  // namespace tpuport::verify
