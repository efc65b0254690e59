#pragma once

// What should not reach an agent or an upload. No finding here holds any of the file's text.

#include <filesystem>
#include <vector>

#include "finding/text_input.hpp"
#include "project/file_kind.hpp"

namespace tpuport::audit {

using finding::TextInput;

/// False for images, sounds, arrays and weights, of which a project may have millions.
bool may_be_text(const std::filesystem::path& path);

/// Goes by the name alone.
std::vector<finding::Finding> screen_binary(const std::string& path);

std::vector<finding::Finding> screen(const TextInput& input, project::FileKind kind);

/// Whether the rule is one of the screen's.
bool is_screen_rule(const finding::Rule& rule);

}  // namespace tpuport::audit
