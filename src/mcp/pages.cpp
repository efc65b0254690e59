#include "mcp/pages.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <vector>

#include "support/error.hpp"
#include "support/text.hpp"

namespace tpuport::mcp {
namespace {

using Pointer = Json::json_pointer;

/// Long and seldom needed, so only given on request.
constexpr std::array kWithheld = {"/fixable", "/audit/fixable", "/applied_diff",
                                  "/steps",   "/verify/steps",  "/log"};
/// No field is cut to less, so that names and messages stay whole.
constexpr std::size_t kLeastBytes = 400;

support::Error bad_cursor() {
  return {"that is not a cursor", "Pass one from a result's `more`, unchanged."};
}

std::size_t size_of(const Json& value) {
  return one_line(value).size();
}

/// How much of the text fits once it is escaped, in whole lines if there is one.
std::size_t fitting_length(std::string_view text, std::size_t budget) {
  constexpr std::size_t kLongestEscape = 6;
  std::size_t end = 0;
  std::size_t line_end = 0;
  for (std::size_t used = 0; end < text.size() && used < budget;) {
    const auto first = static_cast<unsigned char>(text[end]);
    const std::size_t length = std::max<std::size_t>(support::utf8_length(text.substr(end)), 1);
    const bool has_short_escape = first == '\n' || first == '"' || first == '\\';
    used += has_short_escape ? 2 : (first < ' ' ? kLongestEscape : length);
    end += length;
    if (first == '\n') line_end = end;
  }
  return end == text.size() || line_end == 0 ? end : line_end;
}

class Cutter {
 public:
  explicit Cutter(std::string job) : job_(std::move(job)) {}

  Json shrink(const Json& value, const Pointer& at, std::size_t budget) {
    budget = std::max(budget, kLeastBytes);
    if (size_of(value) <= budget) return value;
    return value.is_object() ? share_out(value, at, budget) : slice(value, at, 0, budget);
  }

  /// Of a list or a text, never nothing.
  Json slice(const Json& value, const Pointer& at, std::size_t offset, std::size_t budget) {
    if (value.is_string()) {
      const auto rest = std::string_view(value.get_ref<const std::string&>()).substr(offset);
      const std::size_t length = fitting_length(rest, budget);
      note_rest(value, at, offset + length);
      return rest.substr(0, length);
    }
    Json items = Json::array();
    for (std::size_t used = 0; offset < value.size(); ++offset) {
      used += size_of(value[offset]) + 1;
      if (used > budget && !items.empty()) break;
      items.push_back(shrink(value[offset], at / offset, budget));
    }
    note_rest(value, at, offset);
    return items;
  }

  void note_rest(const Json& value, const Pointer& at, std::size_t offset) {
    if (offset >= length_of(value)) return;
    more_.push_back({{"field", at.to_string()},
                     {"total", length_of(value)},
                     {"cursor", Cursor{job_, at.to_string(), offset}.spelled()}});
  }

  [[nodiscard]] Json with_more(Json page) const {
    if (!more_.empty()) page["more"] = more_;
    return page;
  }

  static std::size_t length_of(const Json& value) {
    return value.is_string() ? value.get_ref<const std::string&>().size() : value.size();
  }

 private:
  /// The small members get all that they need, and the large ones equal parts of the rest.
  Json share_out(const Json& object, const Pointer& at, std::size_t budget) {
    Json kept = Json::object();
    std::vector<std::pair<std::size_t, std::string>> members;
    for (const auto& [key, value] : object.items()) {
      kept[key] = nullptr;
      members.emplace_back(size_of(value), key);
    }
    std::ranges::sort(members);
    for (std::size_t waiting = members.size(); const auto& [size, key] : members) {
      kept[key] = shrink(object[key], at / key, budget / waiting--);
      budget -= std::min(budget, key.size() + size_of(kept[key]));
    }
    return kept;
  }

  std::string job_;
  Json more_;
};

}  // namespace

Cursor Cursor::parse(const std::string& text) {
  Cursor cursor;
  if (RE2::FullMatch(text, R"(([\w-]+)((?:/\w+)+)@(\d+))", &cursor.job, &cursor.field,
                     &cursor.offset)) {
    return cursor;
  }
  throw bad_cursor();
}

std::string Cursor::spelled() const {
  return fmt::format("{}{}@{}", job, field, offset);
}

Json first_page(Json result, const std::string& job) {
  Cutter cutter(job);
  for (const char* field : kWithheld) {
    const Pointer at(field);
    if (!result.contains(at) || result[at].is_number()) continue;
    cutter.note_rest(result[at], at, 0);
    result[at.parent_pointer()].erase(at.back());
  }
  return cutter.with_more(cutter.shrink(result, Pointer(), kPageBytes));
}

Json page_at(const Json& result, const Cursor& cursor) {
  const Pointer at(cursor.field);
  const Json* value = nullptr;
  try {
    value = &result.at(at);
  } catch (const Json::exception&) {
    throw bad_cursor();
  }
  if (!(value->is_array() || value->is_string()) || cursor.offset > Cutter::length_of(*value))
    throw bad_cursor();
  Cutter cutter(cursor.job);
  return cutter.with_more({{"part", cutter.slice(*value, at, cursor.offset, kPageBytes)}});
}

}  // namespace tpuport::mcp
