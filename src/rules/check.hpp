#pragma once

// What a rule is made of. A rule is one file, src/rules/FAMILY/NAME.cpp, that defines
// `Check NAME()`; the build lists it in the catalogue.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "finding/finding.hpp"
#include "program/program.hpp"
#include "rules/rewrite.hpp"

namespace tpuport::rules {

// Rules are written in the vocabulary of the program model.
using namespace program;
using ast::as;
using ast::is;
using finding::Effort;
using finding::Fixes;
using finding::Severity;

/// A finding, with the file that its fix edits.
struct Diagnostic {
  finding::Finding finding;
  const File* file = nullptr;
};

/// The files that a rule speaks of.
enum class Reach : std::uint8_t {
  /// Those of programs that put work on an accelerator themselves.
  own_placement,
  /// Also those of programs that leave that to a library, such as Lightning.
  any_placement,
  every_file,
};

/// What one rule sees and reports to.
class Context {
 public:
  Context(const Program& program, const finding::Rule& rule, Reach reach,
          std::vector<Diagnostic>& diagnostics)
      : program_(program), rule_(rule), reach_(reach), diagnostics_(diagnostics) {}

  [[nodiscard]] const Program& program() const { return program_; }
  /// Whether the file was asked about, and is within the rule's reach.
  [[nodiscard]] bool covers(const File& file) const;
  /// Whether `node` is in such a file, and would run on XLA.
  [[nodiscard]] bool covers(const ast::Node& node) const;
  /// Starts a fix to the file that holds `node`.
  [[nodiscard]] Rewrite rewrite(const ast::Node& node) const { return {program_, node}; }
  /// The source of `node`, shortened to fit in a message.
  [[nodiscard]] std::string quote(const ast::Node& node) const;

  /// Whether this rule or an earlier one of its family has a finding on the line of `node`.
  [[nodiscard]] bool has_reported_line(const ast::Node& node) const;

  /// Ignored unless `node` is covered.
  void report(const ast::Node& node, std::string message, std::string help,
              const std::optional<Rewrite>& fix = std::nullopt);

  /// Reports each use of these library objects, with the fix of naming `anydevice.helper` instead.
  void replace_references(Words dotted_names, std::string_view helper, std::string_view cause,
                          bool (*is_harmless)(const Program&, const ast::Call&) = nullptr);

 private:
  const Program& program_;
  const finding::Rule& rule_;
  Reach reach_;
  std::vector<Diagnostic>& diagnostics_;
  mutable std::optional<FileSet> placed_by_library_;
  /// The file, cell and line of this family's findings among the first `listed_`.
  mutable std::set<std::tuple<const File*, std::uint32_t, std::uint32_t>> reported_lines_;
  mutable std::size_t listed_ = 0;
};

class TextContext;

/// A rule needs only one of its two functions.
struct Check {
  finding::Rule rule;
  void (*run)(Context& context) = nullptr;
  Reach reach = Reach::own_placement;
  /// Called for each file that is not Python; see text_check.hpp.
  void (*run_on_text)(TextContext& context) = nullptr;
};

}  // namespace tpuport::rules
