#include "report/fit.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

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

}  // namespace
}  // namespace tpuport::report
