#include "python/json_outline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "python/characters.hpp"
#include "python/failure.hpp"
#include "python/limits.hpp"
#include "python/utf8.hpp"
#include "support/text.hpp"

namespace tpuport::python {
namespace {

constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";
constexpr std::string_view kEscapeMeanings = "\"\\/\b\f\n\r\t";
constexpr std::size_t kUnitEscapeSize = 6;

bool starts_with_unit_escape(std::string_view text) {
  return text.starts_with("\\u") && text.size() >= kUnitEscapeSize &&
         std::ranges::all_of(text.substr(2, 4), [](char c) { return digit_value(c) < 16; });
}

/// The UTF-16 unit of a leading `\uXXXX`, or 0.
char32_t leading_unit(std::string_view text) {
  return starts_with_unit_escape(text) ? leading_hexadecimal(text.substr(2, 4)) : 0;
}

bool is_number(std::string_view word) {
  const std::string text(word);
  char* end = nullptr;
  std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0';
}

class Scanner {
 public:
  Scanner(std::string_view json, std::size_t kept_depth) : json_(json), kept_depth_(kept_depth) {}

  JsonValue document() {
    at_ = json_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
    JsonValue root = value(0);
    skip_space();
    if (at_ < json_.size()) {
      fail("unexpected text after the end");
    }
    return root;
  }

 private:
  JsonValue value(std::size_t depth) {
    skip_space();
    if (depth > kMaxBracketDepth) {
      fail(fmt::format("nested more than {} levels deep", kMaxBracketDepth));
    }
    JsonValue result;
    result.range.begin = static_cast<std::uint32_t>(at_);
    if (accept('{')) {
      result.type = JsonValue::Type::Object;
      children(result, '}', depth + 1);
    } else if (accept('[')) {
      result.type = JsonValue::Type::Array;
      children(result, ']', depth + 1);
    } else if (rest().starts_with('"')) {
      result.type = JsonValue::Type::String;
      string();
    } else {
      result.type = JsonValue::Type::Scalar;
      scalar();
    }
    result.range.end = static_cast<std::uint32_t>(at_);
    return result;
  }

  void children(JsonValue& parent, char closer, std::size_t depth) {
    if (accept(closer)) {
      return;
    }
    do {
      std::string_view key;
      if (closer == '}') {
        key = string();
        expect(':');
      }
      JsonValue child = value(depth);
      if (depth <= kept_depth_) {
        if (++kept_ > kMaxNotebookValues) {
          fail(fmt::format("more than {} cells, lines and outputs", kMaxNotebookValues));
        }
        child.key = key;
        parent.children.push_back(std::move(child));
      }
    } while (accept(','));
    expect(closer);
  }

  std::string_view string() {
    expect('"');
    const std::size_t begin = at_;
    while (!rest().starts_with('"')) {
      if (rest().empty() || static_cast<unsigned char>(json_[at_]) < ' ') {
        fail("a string is not closed");
      }
      const bool is_escape = json_[at_] == '\\';
      if (is_escape && !starts_with_unit_escape(rest()) &&
          rest().substr(1, 1).find_first_of(kEscapeLetters) != 0) {
        fail("invalid escape in a string");
      }
      at_ += is_escape ? 2 : 1;
    }
    return json_.substr(begin, at_++ - begin);
  }

  void scalar() {
    const std::string_view word = rest().substr(0, rest().find_first_of(",]} \t\r\n"));
    if (!support::is_one_of(word, {"true", "false", "null"}) && !is_number(word)) {
      fail("expected a value");
    }
    at_ += word.size();
  }

  void skip_space() { at_ = std::min(json_.find_first_not_of(" \t\r\n", at_), json_.size()); }

  bool accept(char c) {
    skip_space();
    const bool found = rest().starts_with(c);
    at_ += found ? 1 : 0;
    return found;
  }

  void expect(char c) {
    if (!accept(c)) {
      fail(fmt::format("expected '{}'", c));
    }
  }

  [[nodiscard]] std::string_view rest() const { return json_.substr(at_); }

  [[noreturn]] void fail(const std::string& message) const {
    throw ParseFailure(rest().empty() ? "the file ends too early" : message,
                       static_cast<std::uint32_t>(at_));
  }

  std::string_view json_;
  std::size_t kept_depth_;
  std::size_t kept_ = 0;
  std::size_t at_ = 0;
};

}  // namespace

const JsonValue& JsonValue::operator[](std::string_view member) const {
  static const JsonValue missing;
  // Of two members with one key, Python keeps the last.
  const auto found = std::ranges::find(children.rbegin(), children.rend(), member, &JsonValue::key);
  return found == children.rend() ? missing : *found;
}

JsonValue outline_json(std::string_view json, std::size_t depth) {
  if (const std::size_t offset = find_invalid_utf8(json); offset != std::string_view::npos) {
    throw ParseFailure("the text is not UTF-8", static_cast<std::uint32_t>(offset));
  }
  return Scanner(json, depth).document();
}

std::size_t decode_json_character(std::string_view spelling, std::string& text) {
  if (spelling.front() != '\\') {
    text += spelling.front();
    return 1;
  }
  if (spelling[1] != 'u') {
    text += kEscapeMeanings[kEscapeLetters.find(spelling[1])];
    return 2;
  }
  constexpr char32_t kHighSurrogates = 0xD800;
  constexpr char32_t kLowSurrogates = 0xDC00;
  constexpr char32_t kHalf = 0x400;
  const char32_t unit = leading_unit(spelling);
  const char32_t high = unit - kHighSurrogates;
  const char32_t low = leading_unit(spelling.substr(kUnitEscapeSize)) - kLowSurrogates;
  if (high < kHalf && low < kHalf) {
    support::append_utf8(text, 0x10000 + high * kHalf + low);
    return 2 * kUnitEscapeSize;
  }
  support::append_utf8(text, high < 2 * kHalf ? U'\uFFFD' : unit);
  return kUnitEscapeSize;
}

std::string decode_json_string(std::string_view spelling) {
  std::string text;
  while (!spelling.empty()) {
    spelling.remove_prefix(decode_json_character(spelling, text));
  }
  return text;
}

}  // namespace tpuport::python
