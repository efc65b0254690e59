#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"

namespace tpuport::cli {

/// Spells what the user gave of some options, for another command line.
class GivenOptions {
 public:
  /// Their present values count as the defaults, so this must be made before they are parsed.
  explicit GivenOptions(std::vector<Option> options = {});

  /// The arguments that would set those which no longer have their defaults.
  [[nodiscard]] std::vector<std::string> words() const;

 private:
  std::vector<Option> options_;
  std::vector<std::vector<std::string>> defaults_;
};

}  // namespace tpuport::cli
