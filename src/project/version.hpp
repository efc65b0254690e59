#pragma once

// Versions are compared by their numbers alone, so "2.0rc1" and "2.0+cu118" count as 2.0.

#include <string_view>

namespace tpuport::project {

/// `specifier` is in pip's syntax without spaces, such as ">=2.1,<3".
bool allows(std::string_view specifier, std::string_view version);

/// Whether every version that it allows comes before this one.
bool ends_before(std::string_view specifier, std::string_view version);

}  // namespace tpuport::project
