#pragma once

#include <toml++/toml.h>

#include <string_view>

namespace tpuport::project {

/// Throws a `support::Error` if the text is not TOML, or is beyond project/limits.hpp.
toml::table parse_toml(std::string_view text);

}  // namespace tpuport::project
