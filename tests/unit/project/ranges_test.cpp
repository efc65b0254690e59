// Where the parts of shell scripts and YAML files are written, which is what a fix edits.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "project/shell.hpp"
#include "project/text_file.hpp"
#include "project/yaml_entries.hpp"

namespace tpuport::project {
namespace {

using testing::ElementsAre;

std::string_view at(std::string_view text, python::Range range) {
  return text.substr(range.begin, range.size());
}

std::vector<std::string> spelled(std::string_view script) {
  std::vector<std::string> commands;
  for (const ShellCommand& command : shell_commands(script)) {
    std::string& words = commands.emplace_back();
    for (const ShellWord& word : command) words += fmt::format("[{}]", at(script, word.range));
  }
  return commands;
}

std::vector<std::string> entries(std::string_view yaml) {
  std::vector<std::string> found;
  for (const YamlEntry& entry : yaml_entries(yaml)) {
    found.push_back(fmt::format("{}={}", fmt::join(entry.path, "."),
                                entry.is_verbatim ? at(yaml, entry.range) : "?"));
  }
  return found;
}

TEST(ShellRanges, HoldTheQuotes) {
  EXPECT_THAT(spelled("a 'b c' d=\"é\" \\\n  e\\ f # g\nh"),
              ElementsAre(R"([a]['b c'][d="é"][e\ f])", "[h]"));
}

TEST(ShellRanges, ACommandGoesOnAfterASubstitution) {
  EXPECT_THAT(spelled("a --n $(b $(c) | d)x --m $((1 + 2)) e"),
              ElementsAre("[c]", "[b][$(c)]", "[d]", "[1][+][2]",
                          "[a][--n][$(b $(c) | d)x][--m][$((1 + 2))][e]"));
  EXPECT_THAT(spelled("a $(b"), ElementsAre("[b]", "[a][$(b]"));
}

TEST(ShellOptions, EachSpelling) {
  const std::string_view script =
      "x --a_b 1 --c=2 -d -3 --e --f $(g) --h $(t && echo --i) --j >log";
  std::vector<std::string> found;
  for (const ShellOption& option : options_of(shell_commands(script).back())) {
    found.push_back(
        fmt::format("{}|{}|{}", option.name, option.value.value_or("-"), at(script, option.range)));
  }
  EXPECT_THAT(found, ElementsAre("--a-b|1|--a_b 1", "--c|2|--c=2", "-d|-3|-d -3", "--e|-|--e",
                                 "--f|$(g)|--f $(g)", "--h|-|--h", "--j|-|--j"));
}

TEST(YamlEntries, HaveTheirKeysAndPlaces) {
  EXPECT_THAT(entries("é: 1\na:\n  b: 'x' # c\n  none:\n  d: [2, {e: \"y\"}]\n---\nf: \"\\t\"\n"),
              ElementsAre("é=1", "a.b=x", "a.d=2", "a.d.e=y", "f=?"));
}

TEST(YamlEntries, StopAtAFault) {
  EXPECT_THAT(entries("a: 1\nb: 2\nc: [}\n"), testing::Contains("a=1"));
  EXPECT_THAT(entries(","), ElementsAre());
  EXPECT_THAT(entries(std::string(100'000, '[')), ElementsAre());
}

TEST(EncodeLike, KeepsTheMarkAndTheLineEnds) {
  EXPECT_EQ(encode_like("\xEF\xBB\xBFx\r\n", "y\nz\n"), "\xEF\xBB\xBFy\r\nz\r\n");
  EXPECT_EQ(encode_like("x\n", "y\n"), "y\n");
}

}  // namespace
}  // namespace tpuport::project
