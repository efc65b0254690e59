#include "audit/settings.hpp"

#include <re2/re2.h>

#include "project/shell.hpp"
#include "support/text.hpp"

namespace tpuport::audit {
namespace {

using project::FileKind;

/// By lines, since a configuration is often a template that is not YAML yet.
std::vector<Setting> settings_in_yaml(std::string_view text) {
  static const RE2 pair(R"(^[ \t-]*["']?(?:\w+\.)*(\w+)["']?[ \t]*:[ \t]*["']?([^\s"'#]+))");
  std::vector<Setting> settings;
  std::uint32_t number = 0;
  for (const std::string_view line : support::split_lines(text)) {
    Setting setting{.line = ++number};
    if (RE2::PartialMatch(line, pair, &setting.key, &setting.value)) settings.push_back(setting);
  }
  return settings;
}

std::vector<Setting> settings_in_commands(std::string_view text) {
  static const RE2 joined(R"((?:--|\+*)(?:\w+\.)*([\w-]+)=(.*))");
  static const RE2 flag(R"(--(?:\w+\.)*([\w-]+))");
  std::vector<Setting> settings;
  for (const project::ShellCommand& words : project::shell_commands(text)) {
    if (words[0].text == "deepspeed") settings.push_back({"deepspeed", "true", words[0].line});
    for (std::size_t i = 1; i < words.size(); ++i) {
      Setting setting{.line = words[i].line};
      if (RE2::FullMatch(words[i].text, flag, &setting.key)) {
        const bool value_follows = i + 1 < words.size() && !words[i + 1].text.starts_with('-');
        setting.value = value_follows ? words[i + 1].text : "true";
      } else if (!RE2::FullMatch(words[i].text, joined, &setting.key, &setting.value)) {
        continue;
      }
      settings.push_back(std::move(setting));
    }
  }
  return settings;
}

}  // namespace

std::string Setting::name() const {
  return support::replace_all(support::to_lower(key), "-", "_");
}

std::vector<Setting> settings_in(std::string_view text, FileKind kind) {
  return kind == FileKind::yaml ? settings_in_yaml(text) : settings_in_commands(text);
}

}  // namespace tpuport::audit
