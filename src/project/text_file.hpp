#pragma once

#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

namespace tpuport::project {

/// Whether a file that starts with these bytes is not text in any encoding that is read here.
bool looks_binary(std::string_view bytes);

/// As UTF-8 with LF line ends, from UTF-8, UTF-16 (as PowerShell writes it) or else Latin-1.
std::string decode_text(std::string_view bytes);

/// `text` as UTF-8, with the byte order mark and the kind of line end that `bytes` have.
std::string encode_like(std::string_view bytes, std::string_view text);

/// For files that are only read. Python source, which is also written, has python::Source.
std::string read_text(const std::filesystem::path& path,
                      std::size_t limit = std::numeric_limits<std::size_t>::max());

}  // namespace tpuport::project
