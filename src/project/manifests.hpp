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

/// The same with the entries of every other role, and also for a lock file, uv.toml and
/// .python-version. Local paths are absolute.
Requirements read_manifest(const std::filesystem::path& path, FileKind kind);

// One reader for each format. They give entries of every role, and leave `path` empty.

/// One logical line of pip's format, which may be an option or a local path.
Requirements requirements_in_pip_line(std::string_view text, std::size_t line);
/// uv.lock, poetry.lock, pdm.lock and pylock.toml.
Requirements requirements_in_toml_lock(std::string_view text);
Requirements requirements_in_pipfile_lock(std::string_view text);
/// `pip install`, `conda install` and their kin.
Requirements requirements_in_commands(std::string_view script);
/// PEP 621, dependency groups, Poetry, Pipfile, and the sources and indexes of uv and PDM.
Requirements requirements_in_toml(std::string_view text);
Requirements requirements_in_setup_py(std::string bytes);
Requirements requirements_in_setup_cfg(std::string_view text);
Requirements requirements_in_conda_environment(const std::string& text);

/// Adds a requirement, if there is one, as found on `line` under `group`.
void add_requirement(Requirements& list, std::optional<Requirement> requirement, std::size_t line,
                     std::string_view group = {});

/// The reason for a part of setup.py that is not a literal.
inline constexpr std::string_view kComputed = "only running setup.py would tell its value";

Requirement skipped_entry(std::string_view written, std::string_view reason);

/// "--index NAME=URL". uv looks for an index's credentials by its name, which may be empty.
std::string index_option(std::string_view name, std::string_view url);

/// As pip writes it. `revision` and `subdirectory` may be empty.
std::string git_url(std::string_view repository, std::string_view revision,
                    std::string_view subdirectory);

/// Throws a `support::Error` for a list of packages or settings that is too large to parse.
void require_manifest_size(std::string_view text);

}  // namespace tpuport::project
