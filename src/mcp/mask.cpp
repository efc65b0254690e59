#include "mcp/mask.hpp"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "project/secrets.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

extern "C" char** environ;

namespace tpuport::mcp {
namespace {

/// A shorter value would hide ordinary words.
constexpr std::size_t kShortestSecret = 8;
constexpr std::size_t kMostEnvBytes = std::size_t{1} << 20U;
constexpr const char* kHidden = "********";

bool is_secret_name(const std::string& name) {
  static const RE2 words(R"((?i)(?:KEY|TOKEN|SECRET|PASS|PASSW(?:OR)?D|CREDENTIALS?)(?:_|$))");
  return RE2::PartialMatch(name, words);
}

/// Each as NAME=VALUE.
std::vector<std::string> assignments(const std::filesystem::path& root) {
  std::vector<std::string> all;
  for (char** entry = environ; *entry != nullptr; ++entry) all.emplace_back(*entry);
  const std::filesystem::path file = root / ".env";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored) || access(file.c_str(), R_OK) != 0)
    return all;
  static const RE2 assignment(R"re(\s*(?:export\s+)?(\w+)\s*=\s*(?:"(.*?)"|'(.*?)'|(\S*)))re");
  const std::string text = support::read_file(file, kMostEnvBytes);
  for (const std::string_view line : support::split_lines(text)) {
    if (std::string entry; RE2::Extract(std::string(line), assignment, R"(\1=\2\3\4)", &entry))
      all.push_back(std::move(entry));
  }
  return all;
}

}  // namespace

Mask::Mask(const Settings& settings) {
  for (const std::string& entry : assignments(settings.root)) {
    const std::string name = entry.substr(0, entry.find('='));
    const bool is_secret = is_secret_name(name) || std::ranges::count(settings.variables, name) > 0;
    if (is_secret && entry.size() > name.size() + kShortestSecret)
      values_.push_back(entry.substr(name.size() + 1));
  }
  std::ranges::sort(values_, std::greater(), &std::string::size);
}

std::string Mask::operator()(std::string_view text) const {
  std::string masked(text);
  if (text.size() < kShortestSecret) return masked;
  for (const std::string& value : values_) masked = support::replace_all(masked, value, kHidden);
  // A diff or a log may show a private key's lines without the heading that gives it away.
  static const RE2 key_line(R"((?m)^([-+ ]?[ \t]*)[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?(\r?)$)");
  RE2::GlobalReplace(&masked, key_line, std::string("\\1") + kHidden + "\\2");
  return project::mask_secrets(masked);
}

void Mask::apply(Json& value) const {
  if (value.is_string()) value = (*this)(value.get_ref<const std::string&>());
  if (!value.is_structured()) return;
  for (Json& part : value) apply(part);
}

}  // namespace tpuport::mcp
