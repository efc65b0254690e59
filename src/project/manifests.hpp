#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "project/file_kind.hpp"
#include "project/requirement.hpp"

namespace tpuport::project {

using Requirements = std::vector<Requirement>;

/// What a file asks for: a requirements file with those that it includes, pyproject.toml,
/// setup.py, setup.cfg, a Pipfile, a conda environment, or the install commands of a script or
/// Dockerfile. Other files ask for nothing. Nothing is executed. Throws if the file is malformed.
Requirements read_requirements(const std::filesystem::path& path, FileKind kind);

// One reader for each format. They leave `path` empty.

/// `pip install`, `conda install` and their kin.
Requirements requirements_in_commands(std::string_view script);
/// PEP 621, dependency groups, Poetry and Pipfile.
Requirements requirements_in_toml(std::string_view text);
Requirements requirements_in_setup_py(std::string bytes);
Requirements requirements_in_setup_cfg(std::string_view text);
Requirements requirements_in_conda_environment(const std::string& text);

/// Adds a requirement, if there is one, as found on `line` under `group`.
void add_requirement(Requirements& list, std::optional<Requirement> requirement, std::size_t line,
                     std::string_view group = {});

/// Throws a `support::Error` for a list of packages or settings that is too large to parse.
void require_manifest_size(std::string_view text);

}  // namespace tpuport::project
