#include "python/script_cell.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "python/tree.hpp"
#include "support/text.hpp"

namespace tpuport::python {
namespace {

using support::is_one_of;

struct Parts {
  std::string_view name;
  std::vector<std::string_view> arguments;
  std::string_view body;
};

Parts parts_of(std::string_view text) {
  const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
  const auto words = support::split_words(text.substr(0, end));
  return {words.at(0), {words.begin() + 1, words.end()}, support::trim(text.substr(end))};
}

bool names_python(std::string_view program) {
  return program.substr(program.find_last_of("/%") + 1).starts_with("python");
}

std::optional<ScriptCell> written_file(const Parts& magic) {
  if (!is_one_of(magic.name, {"%%writefile", "%%file"})) return std::nullopt;
  ScriptCell cell;
  for (const std::string_view word : magic.arguments) {
    if (is_one_of(word, {"-a", "--append"})) {
      cell.appends = true;
    } else {
      cell.file.append(cell.file.empty() ? "" : " ").append(word);
    }
  }
  std::erase_if(cell.file, [](char c) { return c == '"' || c == '\''; });
  return cell;
}

bool holds_python(const ScriptCell& cell, std::string_view body) {
  if (cell.file.empty()) return false;
  if (cell.file.ends_with(".py")) return true;
  if (body.starts_with("#!")) return body.substr(0, body.find('\n')).contains("python");
  if (!cell.is_computed()) return false;
  auto source = Source::from_utf8(std::string(body));
  return source && Tree::parse(std::move(*source));
}

/// Python within a shell command, or within a line magic with options, cannot be edited.
bool seems_to_use_a_framework(std::string_view text) {
  constexpr std::array kSigns = {".cuda",      "'cuda",      "\"cuda",   "import torch",
                                 "from torch", "import jax", "from jax", "import keras"};
  return std::ranges::any_of(kSigns, [&](const char* sign) { return text.contains(sign); });
}

}  // namespace

std::optional<ScriptCell> script_cell(const Magic& magic) {
  if (magic.type != Magic::Type::Cell) return std::nullopt;
  const Parts parts = parts_of(magic.text);
  if (auto cell = written_file(parts)) return holds_python(*cell, parts.body) ? cell : std::nullopt;
  const bool is_python = parts.name == "%%script"
                             ? std::ranges::any_of(parts.arguments, names_python)
                             : names_python(parts.name);
  return is_python ? std::optional(ScriptCell()) : std::nullopt;
}

std::optional<std::string> unread_code(const Magic& magic) {
  if (magic.type == Magic::Type::Help) return std::nullopt;
  const Parts parts = parts_of(magic.text);
  if (magic.type == Magic::Type::Cell) {
    if (parts.body.empty() || is_one_of(parts.name, {"%%markdown", "%%html", "%%HTML", "%%latex",
                                                     "%%svg", "%%javascript", "%%js"})) {
      return std::nullopt;
    }
    if (const auto cell = written_file(parts)) {
      return fmt::format("writes {}, which is not Python", cell->file);
    }
    if (!is_one_of(parts.name, {"%%bash", "%%sh", "%%shell"})) {
      return fmt::format("is under `{}`", parts.name);
    }
  }
  if (!seems_to_use_a_framework(magic.text)) return std::nullopt;
  return fmt::format("has Python inside `{}`", parts.name);
}

}  // namespace tpuport::python
