#include "project/settings_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "project/toml.hpp"
#include "python/json_outline.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

using Json = nlohmann::ordered_json;
using Keys = SettingsFile::Keys;
using python::JsonValue;

constexpr std::size_t kNowhere = std::string::npos;
constexpr std::string_view kSpace = " \t\r\n";

struct Insertion {
  std::size_t at = 0;
  std::string text;
};

std::size_t end_of_comment(const std::string& text, std::size_t at) {
  const bool is_block = text[at + 1] == '*';
  const std::size_t end = text.find(is_block ? "*/" : "\n", at + 2);
  return end == kNowhere ? text.size() : end + (is_block ? 2 : 0);
}

/// Spaces take the place of comments and trailing commas, so that all else keeps its offset.
std::string as_strict_json(std::string text) {
  std::size_t comma = kNowhere;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 2, "//") == 0 || text.compare(at, 2, "/*") == 0) {
      const std::size_t length = end_of_comment(text, at) - at;
      text.replace(at, length, length, ' ');
    }
    if (kSpace.contains(text[at])) continue;
    if (comma != kNowhere && (text[at] == '}' || text[at] == ']')) text[comma] = ' ';
    comma = text[at] == ',' ? at : kNowhere;
    if (text[at] != '"') continue;
    for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
  }
  return text;
}

std::string indentation_at(std::string_view text, std::size_t at) {
  const std::string_view line = text.substr(text.rfind('\n', at) + 1);
  return std::string(line.substr(0, line.find_first_not_of(" \t")));
}

/// As the first member of the deepest object that exists, so that no comma has to be added to a
/// line.
Insertion json_insertion(const std::string& text, const Keys& keys, Json table) {
  const std::string strict = as_strict_json(text);
  const JsonValue root = python::outline_json(strict, keys.size());
  const JsonValue* parent = &root;
  std::size_t depth = 0;
  while (depth + 1 < keys.size() && (*parent)[keys[depth]].type != JsonValue::Type::Missing)
    parent = &(*parent)[keys[depth++]];
  if (parent->type != JsonValue::Type::Object) return {};
  for (std::size_t i = keys.size() - 1; i > depth; --i) table = Json::object({{keys[i], table}});

  std::string unit =
      root.children.empty() ? "" : indentation_at(text, root.children[0].range.begin);
  if (unit.empty()) unit = "  ";
  const std::string outer = '\n' + indentation_at(text, parent->range.begin);
  const std::string entry =
      fmt::format("\n\"{}\": {}", keys[depth], table.dump(static_cast<int>(unit.size()), unit[0]));
  return {.at = parent->range.begin + std::size_t{1},
          .text = support::replace_all(entry, "\n", outer + unit) +
                  (parent->children.empty() ? outer : ",")};
}

Insertion at_the_end(const std::string& text, const std::string& lines) {
  const char* gap = text.ends_with('\n') ? "\n" : "\n\n";
  return {.at = text.size(), .text = (text.empty() ? "" : gap) + lines};
}

/// JSON's strings and lists of strings are TOML's and YAML's too.
std::string lines_of(const Json& table, std::string_view indent, std::string_view sign) {
  std::string lines;
  for (const auto& [key, value] : table.items())
    lines += fmt::format("{}{}{}{}\n", indent, key, sign, value.dump());
  return lines;
}

bool yaml_has(const YAML::Node& node, std::span<const std::string> keys) {
  if (keys.empty() || !node.IsDefined()) return node.IsDefined();
  return node.IsMap() && yaml_has(node[keys[0]], keys.subspan(1));
}

Insertion yaml_insertion(const std::string& text, const Keys& keys, const Json& table) {
  const auto entry = [&](const std::string& indent) {
    return fmt::format("{}{}:\n{}", indent, keys[1], lines_of(table, indent + indent, ": "));
  };
  const RE2 heading(
      fmt::format(R"((?m)^({}:[ \t]*(?:#.*)?\r?\n)(?:[ \t]*(?:#.*)?\r?\n)*( *))", keys[0]));
  re2::StringPiece line;
  std::string indent;
  if (RE2::PartialMatch(text, heading, &line, &indent)) {
    return {.at = static_cast<std::size_t>(line.data() - text.data()) + line.size(),
            .text = entry(indent.empty() ? "  " : indent)};
  }
  if (yaml_has(YAML::Load(text), {keys.data(), 1})) return {};
  return at_the_end(text, keys[0] + ":\n" + entry("  "));
}

bool json_has(const std::string& text, const Keys& keys) {
  const std::string strict = as_strict_json(text);
  const JsonValue root = python::outline_json(strict, keys.size());
  const JsonValue* value = &root;
  for (const std::string& key : keys) value = &(*value)[key];
  return value->type != JsonValue::Type::Missing;
}

/// None if the text is not valid.
std::optional<bool> look_for(const std::filesystem::path& path, const std::string& text,
                             const Keys& keys) {
  try {
    if (path.extension() == ".toml")
      return static_cast<bool>(parse_toml(text).at_path(fmt::to_string(fmt::join(keys, "."))));
    return path.extension() == ".yaml" ? yaml_has(YAML::Load(text), keys) : json_has(text, keys);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace

SettingsFile::SettingsFile(std::filesystem::path path, std::string text)
    : path_(std::move(path)), text_(std::move(text)) {
  if (path_.extension().string().starts_with(".json") && support::trim(text_).empty())
    text_ = "{}\n";
  // The parser's own message is not repeated, as it may quote a key.
  if (look_for(path_, text_, {"any"}).has_value()) return;
  throw support::Error(fmt::format("{} cannot be parsed", support::display_path(path_)),
                       "Correct it, or add the entry by hand.");
}

bool SettingsFile::has(const Keys& keys) const {
  return look_for(path_, text_, keys).value_or(false);
}

std::string SettingsFile::with(const Keys& keys, const Json& table) const {
  Insertion insertion;
  if (path_.extension() == ".toml") {
    insertion = at_the_end(
        text_, fmt::format("[{}]\n{}", fmt::join(keys, "."), lines_of(table, "", " = ")));
  } else {
    insertion = path_.extension() == ".yaml" ? yaml_insertion(text_, keys, table)
                                             : json_insertion(text_, keys, table);
  }
  if (text_.contains("\r\n")) insertion.text = support::replace_all(insertion.text, "\n", "\r\n");
  std::string text = std::string(text_).insert(insertion.at, insertion.text);
  if (look_for(path_, text, keys).value_or(false)) return text;
  throw support::Error(fmt::format("{} has no safe place for `{}`", support::display_path(path_),
                                   fmt::join(keys, ".")),
                       "Add the entry by hand.");
}

}  // namespace tpuport::project
