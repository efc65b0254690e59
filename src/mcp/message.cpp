#include "mcp/message.hpp"

#include <fmt/format.h>

namespace tpuport::mcp {
namespace {

ProtocolError invalid(const std::string& text) {
  return {ErrorCode::invalid_request, text};
}

/// The id is taken as it goes by, so that a client learns which of its requests was refused.
Json parse_within_limits(std::string_view line, Json& id) {
  using Event = Json::parse_event_t;
  int values = 0;
  bool is_at_id = false;
  const auto watch = [&](int depth, Event event, const Json& parsed) {
    const bool opens = event == Event::object_start || event == Event::array_start;
    if (opens && depth >= kMostMessageDepth)
      throw invalid(fmt::format("a message may be nested {} levels deep", kMostMessageDepth));
    if ((opens || event == Event::value) && ++values > kMostMessageValues)
      throw invalid(fmt::format("a message may hold {} values", kMostMessageValues));
    if (depth == 1 && event == Event::key) is_at_id = parsed == "id";
    if (depth == 1 && event == Event::value && is_at_id && is_identifier(parsed)) id = parsed;
    return true;
  };
  Json parsed = Json::parse(line.substr(0, kMostMessageBytes), watch, false);
  if (line.size() > kMostMessageBytes)
    throw invalid(fmt::format("a message may have {} bytes", kMostMessageBytes));
  if (parsed.is_discarded()) throw ProtocolError(ErrorCode::parse, "the line is not valid JSON");
  return parsed;
}

}  // namespace

void read_message(std::string_view line, Message& message) {
  const Json parsed = parse_within_limits(line, message.id);
  if (!parsed.is_object()) throw invalid("a message is one object; there are no batches");
  const Json& method = member(parsed, "method");
  if (method.is_null() && (parsed.contains("result") || parsed.contains("error"))) return;
  if (member(parsed, "jsonrpc") != "2.0") throw invalid(R"(`jsonrpc` must be "2.0")");
  if (!method.is_string() || method.get<std::string>().empty())
    throw invalid("`method` must be a name");
  if (parsed.contains("id") && !is_identifier(parsed["id"]))
    throw invalid("`id` must be a string or an integer");
  message.method = method;
  if (const Json& params = member(parsed, "params"); !params.is_null()) {
    if (!params.is_object()) throw invalid("`params` must be an object");
    message.params = params;
  }
}

bool is_identifier(const Json& value) {
  return value.is_string() || value.is_number_integer();
}

const Json& member(const Json& object, std::string_view key) {
  static const Json none;
  const auto found = object.find(std::string(key));
  return found == object.end() ? none : *found;
}

Json response(const Json& id, Json result) {
  return {{"jsonrpc", "2.0"}, {"id", id}, {"result", std::move(result)}};
}

Json error_response(const Json& id, const ProtocolError& error) {
  Json message = {{"jsonrpc", "2.0"}};
  // MCP leaves out an id that is not known, where JSON-RPC has null.
  if (!id.is_null()) message["id"] = id;
  message["error"] = {{"code", std::to_underlying(error.code)}, {"message", error.what()}};
  if (!error.data.is_null()) message["error"]["data"] = error.data;
  return message;
}

Json notification(std::string_view method, Json params) {
  return {{"jsonrpc", "2.0"}, {"method", method}, {"params", std::move(params)}};
}

std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tpuport::mcp
