#pragma once

// JSON-RPC 2.0, as MCP restricts it.

#include <cstddef>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "report/json.hpp"

namespace tpuport::mcp {

using report::Json;

inline constexpr std::size_t kMostMessageBytes = std::size_t{1} << 20U;
inline constexpr int kMostMessageDepth = 32;
inline constexpr int kMostMessageValues = 4000;

enum class ErrorCode : int {
  parse = -32700,
  invalid_request = -32600,
  no_such_method = -32601,
  invalid_params = -32602,
  internal = -32603,
  unsupported_version = -32022,
};

/// A fault in the use of the protocol. A fault in a tool's arguments is a result instead.
struct ProtocolError : std::runtime_error {
  ProtocolError(ErrorCode error_code, const std::string& text, Json details = nullptr)
      : std::runtime_error(text), code(error_code), data(std::move(details)) {}

  ErrorCode code;
  Json data;
};

struct Message {
  /// A string or an integer; null for a notification.
  Json id;
  /// Empty for a response.
  std::string method;
  Json params = Json::object();
};

/// Throws a `ProtocolError`, leaving in `message` the id, if it got that far.
void read_message(std::string_view line, Message& message);

/// Whether this can be a request's id, or a progress token.
bool is_identifier(const Json& value);

/// Null if `object` is not an object, or lacks the member.
const Json& member(const Json& object, std::string_view key);

Json response(const Json& id, Json result);
Json error_response(const Json& id, const ProtocolError& error);
Json notification(std::string_view method, Json params);

/// Without white space or a line feed. Invalid UTF-8 is replaced.
std::string one_line(const Json& value);

}  // namespace tpuport::mcp
