#include "support/text.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/parallel.hpp"
#include "support/process.hpp"
#include "support/sha256.hpp"
#include "support/terminal.hpp"

namespace tpuport::support {
namespace {

using testing::ElementsAre;

TEST(Text, SplitsOnEveryKindOfLineEnd) {
  EXPECT_THAT(split_lines("a\r\nb\rc\n\nd\n"), ElementsAre("a", "b", "c", "", "d"));
  EXPECT_THAT(split("a,,b", ','), ElementsAre("a", "", "b"));
  EXPECT_THAT(split_words(" a \t b\n"), ElementsAre("a", "b"));
}

TEST(Text, QuotedWordsSurviveAShell) {
  for (const std::string word : {"plain", "", "it's", "$(true) `x` \"y\" \\", "a\nb", "~", "*"}) {
    EXPECT_EQ(run({.arguments = {"sh", "-c", "printf %s " + shell_quote(word)}}).output, word);
  }
}

TEST(Terminal, SpellsOutWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\xff é\u202e\u202c\n"), R"(a\x1b[2J\xff é\u202e\u202c\x0a)");
  EXPECT_EQ(printable("a\n", "\n"), "a\n");
}

TEST(Terminal, WidthIgnoresColourAndCountsWideCharactersTwice) {
  EXPECT_EQ(display_width(Painter(true)(Style::red, "é模型")), 5);
}

TEST(Sha256, AgreesWithSha256sumAroundTheBlockSize) {
  for (const std::size_t size : {0, 1, 55, 56, 63, 64, 65, 1000}) {
    const std::string text(size, 'x');
    const Outcome reference =
        run({.arguments = {"sh", "-c", "printf %s \"$0\" | sha256sum", text}});
    EXPECT_EQ(sha256_hex(text), reference.output.substr(0, 64));
  }
}

TEST(Parallel, VisitsEachIndexOnceAndPassesErrorsOn) {
  std::vector<int> visits(1000);
  parallel_for(visits.size(), [&](std::size_t i) { ++visits[i]; }, 4);
  EXPECT_THAT(visits, testing::Each(1));
  EXPECT_THROW(
      parallel_for(9, [](std::size_t) { throw std::range_error(""); }, 4), std::range_error);
}

TEST(SpareWork, MakesEveryCallOnceWhileOtherLoopsRun) {
  std::vector<int> visits(500);
  SpareWork spare(visits.size(), [&](std::size_t i) { ++visits[i]; });
  for (int round = 0; round < 20; ++round) parallel_for(8, [](std::size_t) {}, 8);
  spare.finish();
  EXPECT_THAT(visits, testing::Each(1));
}

TEST(SpareWork, ThrowsAFailureOnlyWhenItIsFinished) {
  const auto fail = [](std::size_t) { throw std::range_error(""); };
  EXPECT_NO_THROW(SpareWork(9, fail));
  SpareWork spare(9, fail);
  EXPECT_THROW(spare.finish(), std::range_error);
}

}  // namespace
}  // namespace tpuport::support
