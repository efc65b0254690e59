#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::project {

/// Where a credential stands in a text. Its value is not kept.
struct Secret {
  /// Such as "a Hugging Face token".
  std::string_view kind;
  std::size_t offset = 0;
  std::size_t length = 0;
};

/// Private keys, tokens of a known form, credentials in URLs, and values that look like one where
/// code, a command line or a setting gives them to a name such as `api_key`; in order. Placeholders
/// are passed over.
std::vector<Secret> find_secrets(std::string_view text);

/// Whether the text is one random-looking word, as a file that holds only a key is.
bool is_bare_key(std::string_view text);

/// The text with an asterisk for each character of a secret. Its lines keep their places.
std::string mask_secrets(std::string_view text);

}  // namespace tpuport::project
