#pragma once

// Hands a plan's lines to uv.

#include <filesystem>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/progress.hpp"

namespace tpuport::env {

/// Its errors are among its output. Throws if uv is not installed.
support::Outcome run_uv(std::vector<std::string> arguments, const std::filesystem::path& directory,
                        const support::Progress& progress);

/// A URL or an absolute path, with ${VARIABLE} expanded. Throws if the variable is not set.
std::string expanded_place(const std::string& place, const std::filesystem::path& root);

/// The lines, as the files that `uv pip` reads. They lie outside the project, so that only what the
/// plan took from its settings applies.
class UvInput {
 public:
  UvInput(const std::vector<std::string>& packages, const std::vector<std::string>& constraints,
          const std::filesystem::path& root);

  /// `arguments` follow `uv pip`.
  [[nodiscard]] support::Outcome run(std::vector<std::string> arguments,
                                     const support::Progress& progress) const;

  [[nodiscard]] const std::filesystem::path& folder() const { return scratch_.path(); }

 private:
  support::TemporaryDirectory scratch_;
};

}  // namespace tpuport::env
