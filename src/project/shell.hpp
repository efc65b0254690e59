#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "python/range.hpp"

namespace tpuport::project {

struct ShellWord {
  /// Without its quotes. Variables and `$(...)` are not expanded.
  std::string text;
  std::uint32_t line = 0;
  /// Where it is written, with its quotes.
  python::Range range;
};

using ShellCommand = std::vector<ShellWord>;

/// The simple commands of a shell script or Dockerfile, in order, without comments. Those that
/// only print are left out, since they mention programs without running them.
std::vector<ShellCommand> shell_commands(std::string_view text);

/// `--name value`, `--name=value` or `--name` alone; also with one dash.
struct ShellOption {
  /// With its leading dashes. Underscores become dashes, since many programs take either.
  std::string name;
  /// The next word counts, unless it is a redirection, an option, or a `$(...)` that prints one.
  std::optional<std::string> value;
  /// Of the name and the value together.
  python::Range range;
};

std::vector<ShellOption> options_of(std::span<const ShellWord> words);

/// In lower case, without a folder or a notebook's `!` or `%`: "/opt/bin/Pip3" gives "pip3".
std::string program_name(const ShellWord& word);

}  // namespace tpuport::project
