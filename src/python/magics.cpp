#include "python/magics.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "python/characters.hpp"
#include "python/tree.hpp"
#include "support/text.hpp"

namespace tpuport::python {
namespace {

constexpr std::string_view kSpace = " \t\f\r\n";

bool is_python(std::string_view text) {
  auto source = Source::from_utf8(std::string(text));
  return source && Tree::parse(std::move(*source));
}

std::string_view first_word(std::string_view text) {
  return text.substr(0, text.find_first_of(kSpace));
}

bool runs_python(std::string_view cell_magic) {
  return support::is_one_of(cell_magic,
                            {"%%time", "%%timeit", "%%capture", "%%prun", "%%debug", "%%memit"});
}

/// A cell of one line may leave out the `%`.
bool is_automagic(std::string_view cell) {
  return support::is_one_of(first_word(cell), {"cat", "cd", "conda", "cp", "env", "load_ext", "ls",
                                               "mamba", "matplotlib", "mkdir", "mv", "pip", "pwd",
                                               "rm", "rmdir", "run", "uv"}) &&
         !cell.contains('\n') && !is_python(cell);
}

bool is_help(std::string_view line) {
  const std::string_view subject = line.substr(0, line.find_last_not_of('?') + 1);
  return line.starts_with('?') || (line.ends_with('?') && std::ranges::all_of(subject, [](char c) {
                                     return is_word(c) || !is_ascii(c) ||
                                            std::string_view(".*[]").contains(c);
                                   }));
}

class Masker {
 public:
  explicit Masker(std::string& cell) : cell_(cell) {}

  std::vector<Magic> run() && {
    for (skip_comments(); rest().starts_with("%%"); skip_comments()) {
      mask(Magic::Type::Cell, runs_python(first_word(rest())) ? line().size() : rest().size(), "");
    }
    if (const std::string_view all = support::trim(rest()); magics_.empty() && is_automagic(all)) {
      mask(Magic::Type::Line, all.size(), "_");
    }
    for (; !rest().empty(); skip(kSpace)) {
      statement();
    }
    return std::move(magics_);
  }

 private:
  void statement() {
    if (is_help(support::trim(line()))) {
      mask(Magic::Type::Help, line().size(), "_");
    } else if (!escaped_command("_;")) {
      python_line();
    }
  }

  /// Masks a `!` or `%` command. `before_python` takes the place of a `%time`.
  bool escaped_command(std::string_view before_python) {
    const std::string_view command = line();
    if (!command.starts_with('!') && !command.starts_with('%')) {
      return false;
    }
    const std::string_view name = first_word(command);
    const std::string_view argument = support::trim(command.substr(name.size()));
    const std::string_view context = before_python.empty() ? "_ = " : before_python;
    if (support::is_one_of(name, {"%time", "%timeit", "%prun", "%memit"}) && !argument.empty() &&
        is_python(std::string(context).append(argument))) {
      mask(Magic::Type::Line, name.size(), before_python);
      at_ += line().size();
    } else {
      mask(command.starts_with('!') ? Magic::Type::Shell : Magic::Type::Line, command.size(), "_");
    }
    return true;
  }

  /// Passes a logical line, in which a command may only follow an `=`.
  void python_line() {
    for (int depth = 0; !rest().empty() && (depth > 0 || !is_line_end(cell_[at_]));) {
      const char c = cell_[at_++];
      if (is_quote(c)) {
        skip_string(c);
      } else if (c == '#') {
        at_ = std::min(cell_.find_first_of("\r\n", at_), cell_.size());
      } else if (c == '\\') {
        skip_escaped();
      } else if (std::string_view("([{").contains(c)) {
        ++depth;
      } else if (std::string_view(")]}").contains(c)) {
        --depth;
      } else if (c == '=' && depth == 0) {
        skip(" \t");
        if (rest().starts_with('!') || rest().starts_with('%')) {
          escaped_command("");
        }
      }
    }
  }

  /// Colab allows comments such as `#@title` above a cell magic.
  void skip_comments() {
    for (skip(kSpace); rest().starts_with('#'); skip(kSpace)) {
      at_ += line().size();
    }
  }

  void skip_string(char quote) {
    const std::string quotes(rest().starts_with(std::string(2, quote)) ? 3 : 1, quote);
    at_ += quotes.size() - 1;
    while (!rest().empty() && (quotes.size() > 1 || !is_line_end(cell_[at_]))) {
      if (rest().starts_with(quotes)) {
        at_ += quotes.size();
        return;
      }
      if (cell_[at_++] == '\\') {
        skip_escaped();
      }
    }
  }

  void skip_escaped() { at_ = std::min(at_ + (rest().starts_with("\r\n") ? 2 : 1), cell_.size()); }
  void skip(std::string_view characters) {
    at_ = std::min(cell_.find_first_not_of(characters, at_), cell_.size());
  }
  [[nodiscard]] std::string_view rest() const { return std::string_view(cell_).substr(at_); }

  /// The rest of the line, with the lines that backslashes join to it.
  [[nodiscard]] std::string_view line() const {
    const std::string_view text = rest();
    std::size_t end = text.find_first_of("\r\n");
    while (!text.starts_with('#') && end < text.size() && text.substr(0, end).ends_with('\\')) {
      end = text.find_first_of("\r\n", end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    }
    return text.substr(0, end);
  }

  void mask(Magic::Type type, std::size_t size, std::string_view python) {
    const Range range{static_cast<std::uint32_t>(at_), static_cast<std::uint32_t>(at_ + size)};
    magics_.push_back({type, range, cell_.substr(at_, size)});
    std::replace_if(
        &cell_[range.begin], &cell_[range.end], [](char c) { return !is_line_end(c); }, ' ');
    cell_.replace(at_, python.size(), python);
    at_ += size;
  }

  std::string& cell_;
  std::size_t at_ = 0;
  std::vector<Magic> magics_;
};

}  // namespace

std::vector<Magic> mask_magics(std::string& cell) {
  return Masker(cell).run();
}

Magic mask_script_header(std::string& cell) {
  std::string masked = cell;
  Magic magic = mask_magics(masked).back();
  magic.text.resize(std::min(magic.text.find_first_of("\r\n"), magic.text.size()));
  magic.range.end = magic.range.begin + static_cast<std::uint32_t>(magic.text.size());
  cell.replace(0, magic.range.end, masked, 0, magic.range.end);
  return magic;
}

bool changes_folder(const Magic& magic) {
  return support::is_one_of(first_word(magic.text), {"%cd", "cd", "%pushd", "%popd"});
}

char mask_indentation(std::string& cell) {
  std::string indentation;
  for (const std::string_view line : support::split_lines(cell)) {
    if (indentation.empty() && !support::trim(line).empty()) {
      indentation = line.substr(0, line.find_first_not_of(" \t"));
      if (indentation.empty()) {
        return 0;
      }
    }
    if (!indentation.empty() && line.starts_with(indentation)) {
      cell[static_cast<std::size_t>(line.data() - cell.data()) + indentation.size() - 1] = '\f';
    }
  }
  return indentation.empty() ? '\0' : indentation.back();
}

}  // namespace tpuport::python
