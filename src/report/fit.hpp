#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fit/result.hpp"
#include "fit/serving.hpp"
#include "report/json.hpp"
#include "support/terminal.hpp"

namespace tpuport::report {

/// "fits", "tight", "too-big", "refused" or "unknown".
std::string_view verdict_name(fit::Verdict verdict);
/// To the cent, or else to two digits that are not zero.
std::string dollars_text(double dollars);
/// One size, or "1.00 GiB to 2.00 GiB" if the top is uncertain by some bytes.
std::string range_text(std::int64_t top, std::int64_t uncertain);
/// What the verdicts of an estimate rest on, and a step's arithmetic, as sentences.
std::vector<std::string> estimate_notes(const fit::Result& result);
/// The host's time for a step, and whether it or the chip limits, as sentences.
std::vector<std::string> host_notes(const fit::Result& result);
std::string verdict_cell(fit::Verdict verdict, support::Painter paint);

/// The table of chips; then the graphs, buffers, refusals, advice, times and notes.
std::string fit_text(const fit::Result& result, support::Painter paint);
/// The table of chips alone.
std::string fit_summary(const fit::Result& result, support::Painter paint);
Json fit_json(const fit::Result& result);

/// Ends with the `vllm serve` line, if the model fits anywhere.
std::string serving_text(const fit::Serving& serving, support::Painter paint);
Json serving_json(const fit::Serving& serving);

}  // namespace tpuport::report
