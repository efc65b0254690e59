#include "project/text_file.hpp"

#include <algorithm>

#include "python/utf8.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string from_utf16(std::string_view bytes) {
  const std::size_t high = bytes[0] == '\xFE' ? 0 : 1;
  const auto unit = [&](std::size_t at) -> char32_t {
    return (static_cast<unsigned char>(bytes[at + high]) * 256U) +
           static_cast<unsigned char>(bytes[at + 1 - high]);
  };
  std::string text;
  for (std::size_t at = 2; at + 1 < bytes.size(); at += 2) {
    char32_t character = unit(at);
    if ((character & 0xFC00U) == 0xD800 && at + 3 < bytes.size()) {
      at += 2;
      character = 0x10000 + ((character & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    support::append_utf8(text, character);
  }
  return text;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t invalid = 0; (invalid = python::find_invalid_utf8(bytes)) < bytes.size();) {
    text += bytes.substr(0, invalid);
    support::append_utf8(text, static_cast<unsigned char>(bytes[invalid]));
    bytes.remove_prefix(invalid + 1);
  }
  text += bytes;
  return text;
}

}  // namespace

bool looks_binary(std::string_view bytes) {
  return bytes.contains('\0') && !is_utf16(bytes);
}

std::string decode_text(std::string_view bytes) {
  std::string text = is_utf16(bytes) ? from_utf16(bytes) : from_utf8_or_latin1(bytes);
  if (text.contains('\r')) {
    text = support::replace_all(text, "\r\n", "\n");
    std::ranges::replace(text, '\r', '\n');
  }
  return text;
}

std::string encode_like(std::string_view bytes, std::string_view text) {
  return std::string(bytes.starts_with(kByteOrderMark) ? kByteOrderMark : "") +
         support::replace_all(text, "\n", bytes.contains("\r\n") ? "\r\n" : "\n");
}

std::string read_text(const std::filesystem::path& path, std::size_t limit) {
  return decode_text(support::read_file(path, limit));
}

}  // namespace tpuport::project
