#pragma once

// The half of a rule that reads launch scripts, Dockerfiles and YAML: `Check::run_on_text`.

#include <optional>
#include <string>
#include <vector>

#include "rules/catalogue.hpp"
#include "rules/text_file.hpp"

namespace tpuport::rules {

/// What one rule sees of one file, and reports to.
class TextContext {
 public:
  TextContext(const Program& program, const TextFile& file, const finding::Rule& rule,
              std::vector<finding::Finding>& findings)
      : program_(program), file_(file), rule_(rule), findings_(findings) {}

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const TextFile& file() const { return file_; }

  /// The fix is dropped if the file cannot be edited.
  void report(ast::Range range, std::string message, std::string help,
              std::optional<finding::Fix> fix = std::nullopt);

 private:
  const Program& program_;
  const TextFile& file_;
  const finding::Rule& rule_;
  std::vector<finding::Finding>& findings_;
};

/// What the selected rules find in `file`, by position.
std::vector<finding::Finding> run_text_checks(const Program& program, const TextFile& file,
                                              const Selection& selected);

}  // namespace tpuport::rules
