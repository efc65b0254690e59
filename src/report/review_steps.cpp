#include <algorithm>
#include <cmath>
#include <functional>

#include "report/plot.hpp"
#include "report/review.hpp"
#include "report/verify_result.hpp"

namespace tpuport::report {
namespace {

using verify::StepRow;
using Steps = std::vector<StepRow>;
using Values = std::vector<std::optional<double>>;

template <typename Pick>
Values values_of(const Steps& steps, Pick pick) {
  Values values;
  std::ranges::transform(steps, std::back_inserter(values), pick);
  return values;
}

Values compiles_so_far(const Steps& steps) {
  double sum = 0;
  return values_of(steps, [&](const StepRow& step) { return sum += step.counts.compiles; });
}

Values milliseconds(const Steps& steps) {
  return values_of(steps, [](const StepRow& step) { return 1000 * step.seconds; });
}

Html plots(const commands::Review& review, const verify::Result& proof) {
  const bool has_before = review.before && review.before->has_executed();
  const Steps before = has_before ? review.before->steps : Steps();
  const auto compared = [&](Values (*measure)(const Steps&)) -> std::vector<Series> {
    return {{review.is_ported ? "after: ported" : "as it is", "main",
             measure(review.after.empty() ? proof.steps : review.after)},
            {"before: a plain port", "other", measure(before)}};
  };
  const Html losses = draw({"Loss",
                            Plot::Scale::linear,
                            {{proof.device, "main", values_of(proof.steps, &StepRow::loss)},
                             {proof.reference_is_original ? "the original on a CPU" : "a CPU",
                              "other", values_of(proof.steps, &StepRow::reference_loss)}}});
  return Html(R"(<div class="plots">{}{}{}</div>)",
              draw({"Compiles so far", Plot::Scale::from_zero, compared(compiles_so_far)}),
              draw({"Time per step, ms", Plot::Scale::logarithmic, compared(milliseconds)}),
              losses);
}

Html loss_gap(const Steps& steps) {
  std::optional<double> largest;
  for (const StepRow& step : steps) {
    if (!step.loss || !step.reference_loss) continue;
    const double gap = std::abs(*step.loss - *step.reference_loss);
    if (std::isfinite(gap)) largest = std::max(largest.value_or(0), gap);
  }
  if (!largest) return {};
  return Html(
      " The losses are in float32 with shared random numbers, and differ by at most {:.2g}.",
      *largest);
}

Html figures(const Steps& steps) {
  Html rows;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const verify::Counts& counts = steps[i].counts;
    rows += Html("<tr><td>{}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{:.1f}\n", i + 1,
                 loss_cell(steps[i].loss), loss_cell(steps[i].reference_loss), counts.compiles,
                 counts.executions, counts.transfers, 1000 * steps[i].seconds);
  }
  return Html(R"(<details><summary>The figures</summary><div class="scroll"><table>)"
              "<tr><th>step<th>loss<th>on a CPU<th>compiles<th>executions<th>reads<th>ms\n"
              "{}</table></div></details>\n",
              rows);
}

}  // namespace

Html review_steps(const commands::Review& review) {
  if (!review.proof || review.proof->steps.empty()) return {};
  const verify::Result& proof = *review.proof;
  Html ending;
  if (const auto& before = review.before) {
    ending = Html(" A plain port only swaps the device and adds a barrier{}{}.",
                  before->ending.empty() ? "" : "; it ", before->ending);
  }
  return Html(R"({}<p class="quiet">Measured on {}{}.{}{}</p>{})", plots(review, proof),
              proof.device, proof.device == "TPU" ? "" : ", so the times say nothing of a TPU’s",
              loss_gap(proof.steps), ending, figures(proof.steps));
}

}  // namespace tpuport::report
