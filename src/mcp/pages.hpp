#pragma once

// A result is cut to a size that a model can afford. Its `more` lists each field that was cut, with
// a cursor for the rest.

#include <cstddef>
#include <string>

#include "mcp/message.hpp"

namespace tpuport::mcp {

/// About 4,000 tokens.
inline constexpr std::size_t kPageBytes = 14'000;

/// A place in a job's result.
struct Cursor {
  std::string job;
  /// A JSON pointer to a list or a text.
  std::string field;
  std::size_t offset = 0;

  /// Throws if `text` is not what `spelled` gives.
  static Cursor parse(const std::string& text);
  [[nodiscard]] std::string spelled() const;
};

Json first_page(Json result, const std::string& job);

/// The items or text from the cursor on, as `part`.
Json page_at(const Json& result, const Cursor& cursor);

}  // namespace tpuport::mcp
