#include "python/notebook.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "python/tree.hpp"
#include "support/text.hpp"

namespace tpuport::python {
namespace {

using support::replace_all;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kNotebook = R"json({
 "cells": [
  {"cell_type": "markdown", "source": ["Use \"cuda\""]},
  {
   "cell_type": "code",
   "outputs": [{"data": {"source": [NaN, -1.50e3, "cuda \ud800"]}}],
   "source": [
    "!pip install timm\n",
    "a = '\u00e9\ud83d\ude00\/', \"cuda\"\n",
    "for b in a:\n",
    "\tstep()"
   ]
  },
  {"cell_type": "code", "source": []},
  {"source": "c = 1\nd = 2\n", "cell_type": "code"}
 ],
 "metadata": {"kernelspec": {"language": "python"}}, "nbformat": 4
}
)json";

std::string with_source(const std::string& source) {
  return R"({"cells": [{"cell_type": "code", "source": )" + source + "}]}";
}

Notebook kernel_of(const std::string& bytes) {
  return Notebook::read(bytes).programs.front();
}

std::string rewritten(const Notebook& notebook, const std::vector<Replacement>& edits) {
  const Notebook edited = notebook.edited(edits);
  return Notebook::save(std::array{&edited});
}

Range find(const Notebook& notebook, std::string_view text) {
  const auto begin = static_cast<std::uint32_t>(notebook.source().text().find(text));
  return {begin, begin + static_cast<std::uint32_t>(text.size())};
}

Range before(Range range) {
  return {range.begin, range.begin};
}
Range after(Range range) {
  return {range.end, range.end};
}

void expect_refused(const std::string& bytes, const char* cause) {
  EXPECT_THAT([&] { Notebook::read(bytes); }, ThrowsMessage<support::Error>(HasSubstr(cause)));
}

TEST(Notebook, JoinsCodeCells) {
  const Notebook notebook = kernel_of(kNotebook);
  EXPECT_EQ(notebook.source().text(),
            "_                \na = 'é😀/', \"cuda\"\nfor b in a:\n\tstep()\n\nc = 1\nd = 2\n");
  ASSERT_EQ(notebook.magics().size(), 1U);
  EXPECT_EQ(notebook.magics()[0].text, "!pip install timm");
  EXPECT_EQ(notebook.magics()[0].range, (Range{0, 17}));
}

TEST(Notebook, MapsOffsetsToCells) {
  const Notebook notebook = kernel_of(kNotebook);
  EXPECT_EQ(notebook.position(find(notebook, "\"cuda").begin), (CellPosition{2, 2, 12}));
  EXPECT_EQ(notebook.position(find(notebook, "d = 2").begin), (CellPosition{4, 2, 1}));
}

TEST(Notebook, RewritingKeepsEveryOtherByte) {
  for (const std::string& bytes :
       {std::string(kNotebook), "\xEF\xBB\xBF" + replace_all(kNotebook, "\n", "\r\n")}) {
    const Notebook notebook = kernel_of(bytes);
    EXPECT_EQ(rewritten(notebook, {}), bytes);
    EXPECT_EQ(
        rewritten(notebook,
                  {{find(notebook, "d = 2"), "d = \"\\\"\ne"}, {find(notebook, "cuda"), "xla"}}),
        replace_all(replace_all(bytes, R"(, \"cuda)", R"(, \"xla)"), "d = 2", R"(d = \"\\\"\ne)"));
  }
}

TEST(Notebook, ALineAfterACellStaysInIt) {
  const Notebook notebook = kernel_of(kNotebook);
  EXPECT_EQ(rewritten(notebook, {{after(find(notebook, "step()\n")), "\tend()\n"}}),
            replace_all(kNotebook, R"x(step()")x", "step()\\n\",\n    \"\\tend()\""));
  EXPECT_EQ(rewritten(notebook, {{before(find(notebook, "c = 1")), "x\n"},
                                 {before(find(notebook, "c = 1")), "y\n"}}),
            replace_all(kNotebook, "c = 1", R"(x\ny\nc = 1)"));
}

TEST(Notebook, AddsAndRemovesLinesAsJupyterWould) {
  const Notebook one = kernel_of(with_source("[\n  \"a\"\n]"));
  EXPECT_EQ(rewritten(one, {{Range{}, "b\n"}}), with_source("[\n  \"b\\n\",\n  \"a\"\n]"));
  const Notebook two = kernel_of(with_source(R"(["a\n", "b"])"));
  EXPECT_EQ(rewritten(two, {{find(two, "a\n"), ""}}), with_source(R"(["b"])"));
  EXPECT_EQ(rewritten(two, {{find(two, "b\n"), ""}}), with_source(R"(["a"])"));
}

TEST(Notebook, RefusesEditsThatWouldLoseSomething) {
  const Notebook notebook = kernel_of(kNotebook);
  const auto refuses = [](const Notebook& edited, const std::vector<Replacement>& edits,
                          const char* cause) {
    EXPECT_THAT([&] { std::ignore = rewritten(edited, edits); },
                ThrowsMessage<support::Error>(HasSubstr(cause)));
  };
  refuses(notebook, {{find(notebook, "()\n\nc"), ""}},
          "cell 2, line 4 does not lie within one cell");
  refuses(notebook, {{find(notebook, "_"), ""}}, "would break a magic");
  refuses(notebook, {{find(notebook, "step"), ""}, {find(notebook, "tep"), ""}}, "overlaps");
  refuses(kernel_of(with_source(R"("%%time\na")")), {{Range{}, "b\n"}}, "would break a magic");
  refuses(kernel_of(R"({"cells": []})"), {{Range{}, "b\n"}}, "within one cell");
}

TEST(Notebook, AnIndentedCellParsesAsInIPython) {
  const Notebook notebook = kernel_of(with_source(R"("  if a:\n    b\n")"));
  EXPECT_TRUE(Tree::parse(notebook.source()));
  const Range line = notebook.source().line_range(2);
  const std::string copy(notebook.source().text(line));
  EXPECT_EQ(rewritten(notebook, {{before(line), copy + "\n"}}),
            with_source(R"("  if a:\n    b\n    b\n")"));
}

TEST(Notebook, ACodingLineMeansNothing) {
  EXPECT_THAT(kernel_of(with_source(R"("# coding: latin-1\n'é'")")).source().text(),
              HasSubstr("'é'"));
}

TEST(Notebook, NamesWhatIsBroken) {
  expect_refused("", "ends too early");
  expect_refused("{\n<<<<<<< HEAD\n", "expected '\"' (line 2 of its JSON)");
  expect_refused("version https://git-lfs", "expected a value");
  expect_refused(R"({"cells": []} x)", "after the end");
  expect_refused(with_source(R"("\q")"), "invalid escape");
  expect_refused(with_source("\"\xE9\""), "not UTF-8");
  expect_refused(with_source("[1]"), "cell 1 is not text");
  expect_refused(R"({"cells": [3]})", "cell 1 has no type");
  expect_refused("[]", "no list of cells");
  expect_refused(R"({"worksheets": []})", "format 3");
  expect_refused(std::string(100'000, '['), "200 levels");
  expect_refused(R"({"cells": [], "metadata": {"kernelspec": {"language": "R"}}})",
                 "is r, not Python");
  EXPECT_THROW(kernel_of(R"({"cells": [], "metadata": {"language_info": {"name": "julia"}}})"),
               ForeignKernel);
}

TEST(Notebook, RefusesEveryTruncation) {
  const std::string bytes(support::trim(kNotebook));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    expect_refused(bytes.substr(0, size), "not a valid notebook");
  }
}

}  // namespace
}  // namespace tpuport::python
