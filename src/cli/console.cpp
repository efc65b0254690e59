#include "cli/console.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "project/secrets.hpp"
#include "report/json.hpp"

namespace tpuport::cli {
namespace {

using project::mask_secrets;
using support::printable;
using support::Style;

support::Painter painter_for(std::FILE* stream, std::string_view color) {
  return support::Painter(color == "always" || (color == "auto" && support::wants_color(stream)));
}

void write(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace

Console::Console(std::string format, std::string_view color)
    : format_(std::move(format)),
      output_painter_(painter_for(stdout, color)),
      error_painter_(painter_for(stderr, color)) {}

void Console::print(std::string_view text) const {
  write(stdout, text);
}

void Console::progress(std::string_view message) const {
  write(stderr, error_painter_(Style::dim, printable(mask_secrets(message))) + '\n');
}

void Console::warn(std::string_view message) const {
  write(stderr, fmt::format("{}: {}\n", error_painter_(Style::yellow, "warning"),
                            printable(mask_secrets(message))));
}

void Console::fail(std::string_view command, std::string_view cause,
                   std::string_view next_step) const {
  write(stderr,
        fmt::format("{}: {}\n{}: {}\n", error_painter_(Style::red, "error"),
                    printable(mask_secrets(cause), "\n\t"), error_painter_(Style::cyan, "help"),
                    printable(mask_secrets(next_step), "\n")));
  if (!wants_json()) return;
  report::Json document = report::envelope(command);
  document["error"] = {{"cause", mask_secrets(cause)}, {"next_step", mask_secrets(next_step)}};
  print(report::serialize(document));
}

}  // namespace tpuport::cli
