#pragma once

#include <string>
#include <string_view>

#include "support/progress.hpp"
#include "support/terminal.hpp"

namespace tpuport::cli {

/// Where a command's output goes, and in which form the user asked for it.
class Console {
 public:
  /// `color` is "auto", "always" or "never".
  Console(std::string format, std::string_view color);

  /// The value of --output-format.
  [[nodiscard]] const std::string& format() const { return format_; }
  [[nodiscard]] bool wants_json() const { return format_ == "json"; }
  /// For text on standard output.
  [[nodiscard]] support::Painter painter() const { return output_painter_; }

  /// Writes the result to standard output, as it is.
  void print(std::string_view text) const;
  /// Each writes one line to standard error, made printable.
  void progress(std::string_view message) const;
  void warn(std::string_view message) const;
  /// `progress`, for an operation to call.
  [[nodiscard]] support::Progress reporter() const {
    return [this](std::string_view message) { progress(message); };
  }
  /// Also prints the error as the result, if JSON was asked for.
  void fail(std::string_view command, std::string_view cause, std::string_view next_step) const;

 private:
  std::string format_;
  support::Painter output_painter_;
  support::Painter error_painter_;
};

}  // namespace tpuport::cli
