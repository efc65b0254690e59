// Reading a notebook. Writing is in notebook_rewrite.cpp.

#include "python/notebook.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "python/failure.hpp"
#include "python/json_outline.hpp"
#include "python/limits.hpp"
#include "python/tree.hpp"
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

std::string Notebook::Cell::text() const {
  std::string decoded = decode_json_string(spelling);
  return decoded.ends_with('\n') ? decoded : decoded + '\n';
}

/// Deals the cells out to the programs.
class Notebook::Reader {
 public:
  explicit Reader(std::string bytes)
      : bytes_(std::make_shared<const std::string>(std::move(bytes))) {}

  NotebookContents read() && {
    const JsonValue root = outline(*bytes_);
    check_language(root["metadata"], *bytes_);
    std::uint32_t number = 0;
    for (const JsonValue& cell : cells_of(root).children) {
      ++number;
      const std::string_view type = spelling_of(cell["cell_type"], *bytes_);
      if (type.empty()) {
        throw broken(fmt::format("cell {} has no type", number));
      }
      if (type == "code") {
        add(read_cell(number, cell["source"]));
      }
    }
    for (auto& [script, cells] : programs_) {
      contents_.programs.push_back({bytes_, std::move(cells), std::move(script)});
    }
    return std::move(contents_);
  }

 private:
  [[nodiscard]] Cell read_cell(std::uint32_t number, const JsonValue& source) const {
    const auto strings = strings_of(source);
    Cell cell{.number = number, .follows_folder_change = has_changed_folder_};
    for (const JsonValue& string : strings) {
      if (string.type != Type::String) {
        throw broken(fmt::format("the source of cell {} is not text", number));
      }
      cell.spelling += spelling_of(string, *bytes_);
    }
    if (cell.spelling.empty()) {
      return cell;
    }
    cell.strings = {strings.front().range.begin, strings.back().range.end};
    if (strings.size() > 1) {
      cell.separator =
          bytes_->substr(strings[0].range.end, strings[1].range.begin - strings[0].range.end);
    } else if (source.type == Type::Array) {
      cell.separator =
          "," + bytes_->substr(source.range.begin + 1, cell.strings.begin - source.range.begin - 1);
    }
    return cell;
  }

  void add(Cell cell) {
    if (cell.spelling.empty()) {
      return;
    }
    std::string text = cell.text();
    code_size_ += text.size();
    if (code_size_ > kMaxSourceMebibytes << 20U) {
      throw support::Error(fmt::format("the notebook's code is larger than the limit of {} MiB",
                                       kMaxSourceMebibytes),
                           "Split the notebook.");
    }
    const std::vector<Magic> magics = mask_magics(text);
    if (auto script = magics.empty() ? std::nullopt : script_cell(magics.back())) {
      add_script(std::move(cell), *std::move(script));
      return;
    }
    has_changed_folder_ |= text.contains("chdir(") || std::ranges::any_of(magics, changes_folder);
    mask_indentation(text);
    auto source = Source::from_utf8(std::move(text));
    const auto tree = source ? Tree::parse(*std::move(source)) : std::unexpected(source.error());
    if (!tree) {
      const Position at = tree.error().position;
      contents_.broken.push_back(
          {{cell.number, at.line, at.column}, tree.error().message, cell.text()});
      return;
    }
    for (const Magic& magic : magics) {
      if (const auto what = unread_code(magic)) {
        contents_.unread.push_back(fmt::format("cell {} {}", cell.number, *what));
        break;
      }
    }
    programs_.front().cells.push_back(std::move(cell));
  }

  void add_script(Cell cell, ScriptCell script) {
    const std::string file = std::filesystem::path(script.file).lexically_normal();
    if (!script.appends) {
      latest_writer_[file] = programs_.size();
      programs_.push_back({std::move(script), {std::move(cell)}});
    } else if (const auto writer = latest_writer_.find(file); writer != latest_writer_.end()) {
      programs_[writer->second].cells.push_back(std::move(cell));
    } else if (std::string text = cell.text(); is_whole_script(text)) {
      script.appends = false;
      add_script(std::move(cell), std::move(script));
    } else {
      contents_.unread.push_back(
          fmt::format("cell {} continues {}, which no cell begins", cell.number, script.file));
    }
  }

  static bool is_whole_script(std::string& cell) {
    mask_script_header(cell);
    auto source = Source::from_utf8(cell);
    return source && Tree::parse(*std::move(source));
  }

  struct Program {
    std::optional<ScriptCell> script;
    std::vector<Cell> cells;
  };

  std::shared_ptr<const std::string> bytes_;
  std::vector<Program> programs_ = std::vector<Program>(1);
  std::map<std::string, std::size_t> latest_writer_;
  std::size_t code_size_ = 0;
  bool has_changed_folder_ = false;
  NotebookContents contents_;
};

NotebookContents Notebook::read(std::string bytes) {
  return Reader(std::move(bytes)).read();
}

Notebook::Notebook(std::shared_ptr<const std::string> bytes, std::vector<Cell> cells,
                   std::optional<ScriptCell> script)
    : bytes_(std::move(bytes)), cells_(std::move(cells)), script_(std::move(script)) {
  std::string joined;
  for (Cell& cell : cells_) {
    std::string text = cell.text();
    joined += joined.empty() ? "" : "\n";
    const auto begin = static_cast<std::uint32_t>(joined.size());
    cell.range = {begin, begin + static_cast<std::uint32_t>(text.size())};
    for (Magic& magic : script_ ? std::vector{mask_script_header(text)} : mask_magics(text)) {
      magic.range = {begin + magic.range.begin, begin + magic.range.end};
      magics_.push_back(std::move(magic));
    }
    cell.masked_indentation = script_ ? '\0' : mask_indentation(text);
    joined += text;
  }
  auto source = Source::from_utf8(std::move(joined));
  if (!source) {
    throw broken(source.error().message);
  }
  source_ = std::move(*source);
}

bool Notebook::has_changed_folder(std::uint32_t offset) const {
  if (cells_.empty()) {
    return false;
  }
  const Cell& cell = cell_at(offset);
  const Range earlier{cell.range.begin, offset};
  return cell.follows_folder_change || (!script_ && source_.text(earlier).contains("chdir(")) ||
         std::ranges::any_of(magics_, [&](const Magic& magic) {
           return earlier.contains(magic.range) && changes_folder(magic);
         });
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
