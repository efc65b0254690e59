#include "project/shell.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "support/text.hpp"

namespace tpuport::project {
namespace {

/// Deeper substitutions are read as plain parentheses.
constexpr std::size_t kMostNesting = 16;

class Splitter {
 public:
  explicit Splitter(std::string_view text) : text_(text), rest_(text) {}

  std::vector<ShellCommand> split() {
    while (!rest_.empty()) {
      start_ = offset();
      read(take());
    }
    while (!suspended_.empty()) end_substitution();
    end_command();
    return std::move(commands_);
  }

 private:
  /// A command in which a `$(` is open.
  struct Suspended {
    ShellCommand command;
    ShellWord word;
    std::uint32_t begin = 0;
    int open_parentheses = 0;
  };

  [[nodiscard]] std::uint32_t offset() const {
    return static_cast<std::uint32_t>(text_.size() - rest_.size());
  }

  char take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (c == '\n') ++line_;
    return c;
  }

  void read(char c) {
    if (c == '\\') {
      read_escape();
    } else if (c == '\'' || c == '"') {
      read_quoted(c);
    } else if (c == '#' && word_.text.empty()) {
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
    } else if (c == '$' && rest_.starts_with('(') && suspended_.size() < kMostNesting) {
      begin_substitution();
    } else if (c == '(' || c == ')') {
      read_parenthesis(c);
    } else if (std::string_view("\n;&|`").contains(c)) {
      end_command();
    } else if (c == ' ' || c == '\t') {
      end_word();
    } else {
      append(c);
    }
  }

  void begin_substitution() {
    append('$');
    take();
    suspended_.push_back({std::exchange(command_, {}), std::exchange(word_, {}), start_ + 1});
  }

  void end_substitution() {
    end_command();
    Suspended& outer = suspended_.back();
    command_ = std::move(outer.command);
    word_ = std::move(outer.word);
    word_.text += text_.substr(outer.begin, offset() - outer.begin);
    word_.range.end = offset();
    suspended_.pop_back();
  }

  void read_parenthesis(char c) {
    if (suspended_.empty()) return end_command();
    int& open = suspended_.back().open_parentheses;
    open += c == '(' ? 1 : -1;
    if (open < 0) return end_substitution();
    end_command();
  }

  void read_escape() {
    // Docker allows spaces after the backslash that continues a line.
    const std::size_t next = rest_.find_first_not_of(" \t");
    if (next != std::string_view::npos && rest_[next] == '\n') {
      rest_.remove_prefix(next);
      take();
    } else if (!rest_.empty()) {
      append(take());
    }
  }

  /// A quote that its line leaves open is taken for an apostrophe, as in a here-document's prose.
  void read_quoted(char quote) {
    const std::size_t end = rest_.find_first_of(std::string{quote, '\n'});
    if (end == std::string_view::npos || rest_[end] != quote) return;
    for (std::size_t i = 0; i < end; ++i) append(take());
    take();
    word_.range.end = offset();
  }

  void append(char c) {
    if (word_.text.empty()) word_ = {.line = line_, .range = {start_, start_}};
    word_.text += c;
    word_.range.end = offset();
  }

  void end_word() {
    if (!word_.text.empty()) command_.push_back(std::exchange(word_, {}));
  }

  void end_command() {
    end_word();
    ShellCommand command = std::exchange(command_, {});
    if (!command.empty() && program_name(command[0]) == "run") command.erase(command.begin());
    if (!command.empty() && !support::is_one_of(program_name(command[0]), {"echo", "printf"})) {
      commands_.push_back(std::move(command));
    }
  }

  std::string_view text_;
  std::string_view rest_;
  /// Of the character, escape or quotation that is being read.
  std::uint32_t start_ = 0;
  std::uint32_t line_ = 1;
  ShellWord word_;
  ShellCommand command_;
  std::vector<Suspended> suspended_;
  std::vector<ShellCommand> commands_;
};

}  // namespace

std::vector<ShellCommand> shell_commands(std::string_view text) {
  return Splitter(text).split();
}

std::vector<ShellOption> options_of(std::span<const ShellWord> words) {
  static const RE2 option(R"((?s)(--?[A-Za-z][\w.-]*)(=.*)?)");
  static const RE2 no_value(R"(^(?:--?[A-Za-z]|--$|\d*[<>]|\$\(.*\s--))");
  std::vector<ShellOption> options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string name;
    std::string joined;
    if (!RE2::FullMatch(words[i].text, option, &name, &joined)) continue;
    ShellOption found = {.name = support::replace_all(name, "_", "-"), .range = words[i].range};
    if (!joined.empty()) {
      found.value = joined.substr(1);
    } else if (i + 1 < words.size() && !RE2::PartialMatch(words[i + 1].text, no_value)) {
      found.value = words[++i].text;
      found.range.end = words[i].range.end;
    }
    options.push_back(std::move(found));
  }
  return options;
}

std::string program_name(const ShellWord& word) {
  return support::to_lower(std::string_view(word.text).substr(word.text.find_last_of("/!%") + 1));
}

}  // namespace tpuport::project
