#include "port/diff.hpp"

#include <gtest/gtest.h>

namespace tpuport::port {
namespace {

TEST(Diff, IsEmptyForEqualTexts) {
  EXPECT_EQ(diff_lines("a\nb\n", "a\nb\n").hunks, "");
  EXPECT_EQ(diff_lines("", "").hunks, "");
}

TEST(Diff, PartsDistantChangesIntoHunks) {
  const Diff diff = diff_lines("1\n2\n3\n4\n5\n6\n7\n8\n9\n", "0\n1\n2\n3\n4\n5\n6\n7\n8\nnine\n");
  EXPECT_EQ(diff.hunks,
            "@@ -1,3 +1,4 @@\n+0\n 1\n 2\n 3\n@@ -6,4 +7,4 @@\n 6\n 7\n 8\n-9\n+nine\n");
  EXPECT_EQ(diff.added, 2);
  EXPECT_EQ(diff.removed, 1);
}

TEST(Diff, StaysSmallWhenItIsMadeInParts) {
  std::string before;
  std::string after;
  for (int i = 0; i < 5000; ++i) {
    const std::string kept = std::to_string(i) + "\n";
    before += "old " + kept + kept;
    after += "new " + kept + kept;
  }
  const Diff diff = diff_lines(before, after);
  EXPECT_EQ(diff.added, 5000);
  EXPECT_EQ(diff.removed, 5000);
  EXPECT_TRUE(diff.hunks.starts_with("@@ -1,10000 +1,10000 @@\n-old 0\n+new 0\n 0\n"));
  EXPECT_EQ(diff_lines("", after).added, 10000);
  EXPECT_EQ(diff_lines(before, "").removed, 10000);
}

TEST(Diff, HandlesAnEmptySideAndAMissingLineEnd) {
  EXPECT_EQ(diff_lines("", "a\n").hunks, "@@ -0,0 +1,1 @@\n+a\n");
  EXPECT_EQ(diff_lines("a", "").hunks, "@@ -1,1 +0,0 @@\n-a\n\\ No newline at end of file\n");
}

}  // namespace
}  // namespace tpuport::port
