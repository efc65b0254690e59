#pragma once

#include <functional>
#include <string_view>

namespace tpuport::support {

/// Takes one line on how long work is going. It may be called from several threads, but not at
/// once.
using Progress = std::function<void(std::string_view)>;

}  // namespace tpuport::support
