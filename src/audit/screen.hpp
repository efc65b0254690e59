#pragma once

// What should not reach an agent or an upload. No finding here holds any of the file's text.

#include <filesystem>
#include <vector>

#include "finding/text_input.hpp"
#include "project/file_kind.hpp"

namespace tpuport::audit {

using finding::TextInput;

/// Whether a file of no known kind is still worth reading, going by its name.
bool may_hold_secrets(const std::filesystem::path& path);

std::vector<finding::Finding> screen(const TextInput& input, project::FileKind kind);

/// Whether the rule is one of the screen's.
bool is_screen_rule(const finding::Rule& rule);

}  // namespace tpuport::audit
