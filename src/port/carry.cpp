#include "port/carry.hpp"

#include "support/sha256.hpp"

namespace tpuport::port {

evidence::Observations still_true(evidence::Observations seen, const program::Files& files) {
  if (seen.empty()) return seen;
  for (const auto& file : files) {
    if (file->notebook() || !seen.is_of_version(file->path(), support::sha256_hex(file->bytes()))) {
      seen.renumber(file->stored_at(), [](std::uint32_t) { return std::nullopt; });
    }
  }
  return seen;
}

void carry_over(evidence::Observations& seen, const program::File& before,
                std::span<const ast::Replacement> replacements, const program::File& after) {
  seen.renumber(before.stored_at(), [&](std::uint32_t line) -> std::optional<std::uint32_t> {
    const ast::Range range = before.source().line_range(line);
    std::size_t offset = range.begin;
    for (const auto& [replaced, text] : replacements) {
      if (replaced.begin <= range.begin && range.end < replaced.end) return std::nullopt;
      if (replaced.end <= range.begin) offset += text.size() - (replaced.end - replaced.begin);
    }
    return after.source().position(static_cast<std::uint32_t>(offset)).line;
  });
}

}  // namespace tpuport::port
