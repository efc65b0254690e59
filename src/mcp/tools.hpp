#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpuport::mcp {

enum class Type : std::uint8_t { boolean, integer, number, string, list };

/// What a parameter's value is to the server.
enum class Role : std::uint8_t {
  /// Passed on as it is.
  value,
  /// A path in the project.
  path,
  /// Passed on, unless it names something that exists out of bounds.
  maybe_path,
  /// As `maybe_path`, and so is each link below it.
  upload,
  /// The name of a variable that the server may pass on.
  variable,
  /// The script and its arguments, each a `maybe_path`. It follows the option, if there is one.
  script_line,
  /// Read by the server, and not passed on.
  own,
};

struct Parameter {
  /// As on the command line: "--steps", or "paths" for the positional arguments.
  std::string option;
  Role role = Role::value;
  bool is_required = false;
  /// These four are taken from the command's option, unless they are given.
  std::string name;
  std::optional<Type> type;
  std::string help;
  std::vector<std::string> choices;
};

/// What a call does, which decides what may run beside it and what a client is told.
enum class Effect : std::uint8_t {
  reads,
  /// Changes the project's files.
  edits,
  /// Runs the project's code, with its writes discarded.
  executes,
  installs,
  reads_cloud,
  rents,
  deletes,
  /// Acts on an earlier call.
  follows,
};

/// A subcommand as a client sees it.
struct Tool {
  std::string_view name;
  /// The subcommand and its fixed options. Empty for `Effect::follows`.
  std::vector<std::string> command;
  Effect effect = Effect::reads;
  std::string_view description;
  std::vector<Parameter> parameters;
  /// Those of the server's own options that the command gets.
  std::vector<std::string> inherits;
  /// The result's main fields: a JSON Schema's `properties`, without the braces.
  std::string_view fields;
};

/// The type, help and choices of a subcommand's option. The command line has the only copy.
using OptionLookup = std::function<Parameter(std::string_view command, std::string_view option)>;

/// Every tool, always in the same order.
std::vector<Tool> make_tools(const OptionLookup& look_up);

}  // namespace tpuport::mcp
