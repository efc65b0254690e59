#include "report/review.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "fit/advice.hpp"
#include "report/audit.hpp"
#include "report/fit.hpp"
#include "report/verify_result.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace tpuport::report {
namespace {

using commands::Review;
using support::count_of;

constexpr std::string_view kSignature = R"(<meta name="generator" content="tpuport )";

Html verdict(const Review& review) {
  if (!review.proof) {
    return Html(
        R"(<p id="verdict" class="inconclusive"><b>Not verified.</b> No script was run.</p>)");
  }
  const verify::Result& proof = *review.proof;
  const auto& faults = proof.failures.empty() ? proof.obstacles : proof.failures;
  const Html reason = faults.empty()
                          ? Html("It computes what {} does on a CPU, without recompiling{}.",
                                 proof.reference_is_original ? "the original" : "it",
                                 proof.is_synthetic ? ", on made-up data" : "")
                          : Html("{}.", prose(faults.front().message));
  constexpr std::array kWords = {"Passed", "Failed", "Inconclusive"};
  return Html(R"(<p id="verdict" class="{}"><b>{} on {}{}.</b> {}</p>)", status_name(proof.status),
              kWords.at(std::to_underlying(proof.status)), proof.device, limit_of_pass(proof),
              reason);
}

Html tile(std::string_view label, std::string_view figure, std::string_view basis) {
  return Html("<div><dt>{}</dt><dd><b>{}</b>{}</dd></div>", label, figure, basis);
}

Html tiles(const Review& review) {
  std::size_t added = 0;
  std::size_t removed = 0;
  for (const commands::ChangedFile& file : review.diff) {
    added += file.diff.added;
    removed += file.diff.removed;
  }
  Html all = tile(review.is_ported ? "The port" : "A port would change",
                  fmt::format("+{} −{}", added, removed),
                  "lines in " + count_of(review.diff.size(), "file"));
  if (const auto& proof = review.proof; proof && !proof->steps.empty()) {
    all += tile("Compiles", std::to_string(proof->totals.compiles),
                fmt::format("in {} on {}", count_of(proof->steps_run, "step"), proof->device));
  }
  const fit::ChipFit* best = review.sizing ? review.sizing->best() : nullptr;
  if (best != nullptr) {
    all += tile("Memory", fit::size_text(best->memory().total()),
                fmt::format("of {}, compiled for a {}",
                            fit::size_text(best->chip->usable_bytes_per_device()), best->name()));
  }
  if (best != nullptr && best->time && !best->time->costs.empty()) {
    const fit::Cost cost = std::ranges::min(best->time->costs, {}, &fit::Cost::per_thousand_steps);
    all += tile("1,000 steps", dollars_text(cost.per_thousand_steps),
                fmt::format("estimated, {} {}", provisioning_name(cost.model), best->name()));
  }
  return Html(R"(<dl class="tiles">{}</dl>)", all);
}

Html workload(const Review& review) {
  const audit::Workload& workload = review.audit.workload;
  if (!workload.verdict || (review.is_ported && workload.verdict == audit::Verdict::port))
    return {};
  return Html("<p>Audit: <b>{}</b>. {}</p>", audit::verdict_name(*workload.verdict),
              verdict_meaning(*workload.verdict));
}

Html list_under(std::string_view heading, const std::vector<std::string>& items) {
  return items.empty() ? Html() : Html("<h3>{}</h3>{}", heading, bullets(items));
}

Html coverage(const Review& review) {
  const verify::Result proof = review.proof.value_or(verify::Result{
      .not_reached = {
          "anything that a run shows: name a script, as in `tpuport report train.py`"}});
  std::vector<std::string> missed = proof.not_reached;
  if (review.proof && !proof.reference_is_original) {
    missed.push_back("agreement with the original, since " + proof.reference_reason);
  }
  if (!review.sizing || review.sizing->obstacle) {
    missed.push_back("memory and cost: " +
                     (review.sizing ? review.sizing->obstacle->cause : review.why_no_sizing));
  }
  Html unproven = bullets(missed);
  unproven += list_under("Not compared", proof.not_compared);
  unproven += list_under("Only a TPU can show", proof.needs_tpu);
  return Html(R"(<div class="columns">{}{}</div>)",
              section("proved", "Proved", bullets(proof.proved)),
              section("unproven", "Unproven", unproven));
}

Html body(const Review& review) {
  const Html command = review.script_line.empty() ? Html()
                                                  : Html(R"(<p class="quiet"><code>{}</code></p>)",
                                                         support::shell_join(review.script_line));
  Html all("<header><h1>TPU port of {}</h1>{}{}{}{}</header>\n", review.project, command,
           verdict(review), workload(review), tiles(review));
  all += section("steps", "Steps", review_steps(review));
  all += coverage(review);
  if (review.sizing && !review.sizing->obstacle) {
    all += section("memory", "Memory per chip", review_memory(*review.sizing));
    all += section("cost", "Time and cost", review_cost(*review.sizing));
  }
  all += section("findings", "Findings", review_findings(review));
  all += section("diff", review.is_ported ? "The diff" : "The diff that a port would make",
                 review_diff(review));
  return all;
}

}  // namespace

std::string review_page(const Review& review) {
  return fmt::format(
      R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
{0}{1}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{2}</title>
<style>{3}</style>
<main>
{4}<footer>Written by tpuport {1}.</footer>
</main>
</html>
)",
      kSignature, support::version(), Html("TPU port of {}", review.project).markup(),
      review_style(), body(review).markup());
}

bool is_review_page(const std::filesystem::path& file) {
  constexpr std::size_t kHead = 256;
  return support::read_file(file, kHead).contains(kSignature);
}

Json review_json(const Review& review, const std::string& path) {
  Json document = envelope("report");
  document["path"] = path;
  document["audit"] = audit_json(review.audit);
  document["verify"] = review.proof ? verify_json(*review.proof) : Json();
  document["fit"] = review.sizing ? fit_json(*review.sizing) : Json();
  return document;
}

}  // namespace tpuport::report
