#pragma once

// Markup in which the user's text cannot become markup: only a literal format string adds tags.

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tpuport::report {

class Html {
 public:
  Html() = default;

  /// Fills in the literal `pattern`. Markup and numbers go in as they are, and the rest as text.
  template <std::size_t Size, typename... Parts>
  // NOLINTNEXTLINE(*-avoid-c-arrays): the type of a literal
  explicit Html(const char (&pattern)[Size], const Parts&... parts)
      : markup_(fmt::format(fmt::runtime(pattern), filling(parts)...)) {}

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  [[nodiscard]] bool empty() const { return markup_.empty(); }
  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  /// Also masks secrets, and spells out characters that would hide or reorder text.
  static std::string escaped(std::string_view text);

  template <typename Part>
  static auto filling(const Part& part) {
    if constexpr (std::is_same_v<Part, Html>) {
      return std::string_view(part.markup_);
    } else if constexpr (std::is_arithmetic_v<Part>) {
      return part;
    } else {
      return escaped(part);
    }
  }

  std::string markup_;
};

/// A sentence in which `backquotes` mark code.
Html prose(std::string_view text);

/// Nothing if there are no items.
Html bullets(const std::vector<std::string>& items);

/// Nothing if the body is empty.
Html section(std::string_view id, std::string_view heading, const Html& body);

}  // namespace tpuport::report
