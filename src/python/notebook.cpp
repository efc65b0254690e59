// Reading a notebook. Writing is in notebook_rewrite.cpp.

#include "python/notebook.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "python/failure.hpp"
#include "python/json_outline.hpp"
#include "python/limits.hpp"
#include "support/text.hpp"

namespace tpuport::python {
namespace {

using Type = JsonValue::Type;

/// Down to the strings in a cell's source.
constexpr std::size_t kOutlineDepth = 4;

support::Error broken(std::string_view cause) {
  return {fmt::format("not a valid notebook: {}", cause),
          "Restore it from version control, or repair it and save it again in Jupyter."};
}

JsonValue outline(std::string_view bytes) {
  if (bytes.size() > kMaxNotebookMebibytes << 20U) {
    throw support::Error(
        fmt::format("the notebook is larger than the limit of {} MiB", kMaxNotebookMebibytes),
        "Clear its outputs with `jupyter nbconvert --clear-output`.");
  }
  try {
    return outline_json(bytes, kOutlineDepth);
  } catch (const ParseFailure& failure) {
    const auto line = std::ranges::count(bytes.substr(0, failure.offset()), '\n') + 1;
    throw broken(fmt::format("{} (line {} of its JSON)", failure.what(), line));
  }
}

/// What stands between a string's quotes; empty for any other value.
std::string_view spelling_of(const JsonValue& value, std::string_view bytes) {
  return value.type == Type::String ? bytes.substr(value.range.begin + 1, value.range.size() - 2)
                                    : std::string_view{};
}

void check_language(const JsonValue& metadata, std::string_view bytes) {
  std::string_view name = spelling_of(metadata["kernelspec"]["language"], bytes);
  if (name.empty()) {
    name = spelling_of(metadata["language_info"]["name"], bytes);
  }
  const std::string language = support::to_lower(name);
  if (!language.empty() && !language.contains("python")) {
    throw ForeignKernel(language);
  }
}

const JsonValue& cells_of(const JsonValue& root) {
  if (root["cells"].type == Type::Array) {
    return root["cells"];
  }
  if (root["worksheets"].type == Type::Array) {
    throw support::Error("the notebook is in format 3 or older",
                         "Upgrade it with `jupyter nbconvert --to notebook --inplace`.");
  }
  throw broken("it has no list of cells");
}

std::span<const JsonValue> strings_of(const JsonValue& source) {
  return source.type == Type::Array ? std::span(source.children) : std::span(&source, 1);
}

}  // namespace

std::map<std::uint32_t, std::string> code_cells_in(std::string_view bytes) {
  const JsonValue root = outline(bytes);
  std::map<std::uint32_t, std::string> texts;
  std::uint32_t number = 0;
  for (const JsonValue& cell : cells_of(root).children) {
    ++number;
    if (spelling_of(cell["cell_type"], bytes) != "code") {
      continue;
    }
    for (const JsonValue& string : strings_of(cell["source"])) {
      texts[number] += decode_json_string(spelling_of(string, bytes));
    }
  }
  return texts;
}

Notebook::Notebook(std::string bytes) : bytes_(std::move(bytes)) {
  const JsonValue root = outline(bytes_);
  check_language(root["metadata"], bytes_);
  std::string joined;
  std::uint32_t number = 0;
  for (const JsonValue& cell : cells_of(root).children) {
    ++number;
    const std::string_view type = spelling_of(cell["cell_type"], bytes_);
    if (type.empty()) {
      throw broken(fmt::format("cell {} has no type", number));
    }
    if (type == "code") {
      add_cell(number, cell["source"], joined);
    }
  }
  auto source = Source::from_utf8(std::move(joined));
  if (!source) {
    throw broken(source.error().message);
  }
  source_ = std::move(*source);
}

void Notebook::add_cell(std::uint32_t number, const JsonValue& source, std::string& joined) {
  const bool is_list = source.type == Type::Array;
  const auto strings = strings_of(source);
  Cell cell{.number = number};
  for (const JsonValue& string : strings) {
    if (string.type != Type::String) {
      throw broken(fmt::format("the source of cell {} is not text", number));
    }
    cell.spelling += spelling_of(string, bytes_);
  }
  if (cell.spelling.empty()) {
    return;
  }
  cell.strings = {strings.front().range.begin, strings.back().range.end};
  if (strings.size() > 1) {
    cell.separator =
        bytes_.substr(strings[0].range.end, strings[1].range.begin - strings[0].range.end);
  } else if (is_list) {
    cell.separator =
        "," + bytes_.substr(source.range.begin + 1, cell.strings.begin - source.range.begin - 1);
  }

  std::string text = decode_json_string(cell.spelling);
  text += text.ends_with('\n') ? "" : "\n";
  joined += joined.empty() ? "" : "\n";
  const auto begin = static_cast<std::uint32_t>(joined.size());
  cell.range = {begin, begin + static_cast<std::uint32_t>(text.size())};
  for (Magic& magic : mask_magics(text)) {
    magic.range = {begin + magic.range.begin, begin + magic.range.end};
    magics_.push_back(std::move(magic));
  }
  cell.masked_indentation = mask_indentation(text);
  joined += text;
  cells_.push_back(std::move(cell));
}

const Notebook::Cell& Notebook::cell_at(std::uint32_t offset) const {
  return *std::prev(std::ranges::upper_bound(cells_, offset, {},
                                             [](const Cell& cell) { return cell.range.begin; }));
}

CellPosition Notebook::position(std::uint32_t offset) const {
  return position(source_.position(offset));
}

CellPosition Notebook::position(Position joined) const {
  if (cells_.empty()) {
    return {};
  }
  const Cell& cell = cell_at(source_.line_range(joined.line).begin);
  return {cell.number, joined.line - source_.position(cell.range.begin).line + 1, joined.column};
}

}  // namespace tpuport::python
