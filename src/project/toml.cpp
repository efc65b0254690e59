#include "project/toml.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include "project/limits.hpp"
#include "project/manifests.hpp"
#include "support/error.hpp"

namespace tpuport::project {
namespace {

bool has_endless_key(std::string_view text) {
  static const RE2 key(
      fmt::format(R"((?:\.[ \t]*(?:[\w-]+|'[^'\n]*'|"(?:[^"\\\n]|\\.)*")[ \t]*){{{}}})",
                  kMaxKeyParts),
      RE2::Latin1);
  return RE2::PartialMatch({text.data(), text.size()}, key);
}

}  // namespace

toml::table parse_toml(std::string_view text) {
  require_manifest_size(text);
  if (has_endless_key(text)) {
    throw support::Error(fmt::format("a dotted key has more than {} parts", kMaxKeyParts),
                         "Shorten that key.");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw support::Error(fmt::format("line {} is not valid TOML: {}", error.source().begin.line,
                                     error.description()),
                         "Correct that line.");
  }
}

}  // namespace tpuport::project
