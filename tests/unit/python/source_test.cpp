#include "python/source.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "python/limits.hpp"
#include "support/error.hpp"

namespace tpuport::python {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

Source decoded(std::string bytes) {
  return Source::decode(std::move(bytes)).value();
}
SyntaxError refusal(std::string bytes) {
  return Source::decode(std::move(bytes)).error();
}

TEST(Source, CountsEveryKindOfLineEnd) {
  const Source source = decoded("a\r\nb\rc\n\nd");
  EXPECT_EQ(source.line_count(), 5U);
  EXPECT_EQ(source.newline(), "\r\n");
  EXPECT_EQ(source.text(source.line_range(2)), "b");
  EXPECT_EQ(source.text(source.line_range(4)), "");
  EXPECT_EQ(source.text(source.line_range(5)), "d");
  EXPECT_EQ(decoded("a\n").line_count(), 1U);
  EXPECT_EQ(decoded("").newline(), "\n");
}

TEST(Source, ColumnsCountCharacters) {
  const Position position = decoded("a\né变 = 1").position(8);
  EXPECT_EQ(position.line, 2U);
  EXPECT_EQ(position.column, 4U);
}

TEST(Source, EncodesBackToTheSameBytes) {
  for (const auto& [bytes, text] : std::vector<std::pair<std::string, std::string>>{
           {"\xEF\xBB\xBFx = 'é'\r\n", "x = 'é'\r\n"},
           {"# coding: latin-1\nx = '\xE9'", "# coding: latin-1\nx = 'é'"},
           {"\n# coding=shift_jis\n'\x95\x5C\\n'", "\n# coding=shift_jis\n'表\\n'"}}) {
    const Source source = decoded(bytes);
    EXPECT_EQ(source.text(), text);
    EXPECT_EQ(source.encode(source.text()), bytes);
  }
}

TEST(Source, IgnoresACodingLineAfterCode) {
  EXPECT_THAT(decoded("a\n# coding: latin-1\n'é'").text(), HasSubstr("é"));
  EXPECT_THAT(decoded("\n\n# coding: latin-1\n'é'").text(), HasSubstr("é"));
}

TEST(Source, RefusesTextThatItsEncodingCannotHold) {
  EXPECT_THROW(std::ignore = decoded("# coding: latin-1\n").encode("变"), support::Error);
}

TEST(Source, NamesTheFirstBadByte) {
  const SyntaxError error = refusal("a = 1\nb = '\xE9'\n");
  EXPECT_THAT(error.message, HasSubstr("byte 0xe9 is not UTF-8"));
  EXPECT_EQ(error.position.line, 2U);
  EXPECT_EQ(error.position.column, 6U);
  EXPECT_EQ(refusal("# coding: ascii\n\n'\xE9'").position.line, 3U);
}

TEST(Source, RefusesWhatIsNotSource) {
  EXPECT_THAT(refusal("a\0b"s).message, HasSubstr("null bytes"));
  EXPECT_THAT(refusal("\xFF\xFEx\0"s).message, HasSubstr("UTF-16"));
  EXPECT_EQ(refusal("# coding: klingon\n").message, "unknown encoding: klingon");
  EXPECT_THAT(refusal("\xEF\xBB\xBF# coding: latin-1\n").message, HasSubstr("with BOM"));
  EXPECT_THAT(refusal(std::string(kMaxSourceBytes + 1, ' ')).message, HasSubstr("16 MiB"));
}

}  // namespace
}  // namespace tpuport::python
