#include "report/fit.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace tpuport::report {
namespace {

using testing::HasSubstr;

TEST(FitSummary, SaysWhatAVerdictLeavesOut) {
  fit::Result result{.chips = {{.chip = &fit::chips().front(), .verdict = fit::Verdict::fits}}};
  EXPECT_THAT(fit_summary(result, support::Painter()), testing::Not(HasSubstr("so far")));
  result.unsized = "No evaluation was reached.";
  EXPECT_THAT(fit_summary(result, support::Painter()),
              testing::AllOf(HasSubstr("fits so far"), HasSubstr(result.unsized)));
}

TEST(FitText, SaysWhetherTheHostOrTheChipIsSlower) {
  fit::Result result{.chips = {{.chip = &fit::chips().front(),
                                .verdict = fit::Verdict::fits,
                                .time = fit::StepTime{.seconds = 0.02, .compute_seconds = 0.01}}}};
  const auto text = [&] { return fit_text(result, support::Painter()); };
  const auto limit = [&] { return fit_json(result)["chips"][0]["limited_by"]; };
  EXPECT_THAT(text(), testing::Not(HasSubstr("limits")));
  EXPECT_TRUE(limit().is_null());

  result.chips[0].host_seconds = 0.05;
  EXPECT_THAT(text(), testing::AllOf(testing::ContainsRegex("20.0 ms +50.0 ms +host"),
                                     HasSubstr("host limits"), HasSubstr("2.5 times")));
  EXPECT_EQ(limit(), "host");

  result.chips[0].host_seconds = 0.015;
  EXPECT_THAT(text(), testing::AllOf(testing::ContainsRegex("20.0 ms +15.0 ms +compute"),
                                     HasSubstr("chip limits")));
  EXPECT_EQ(limit(), "chip");
}

}  // namespace
}  // namespace tpuport::report
