#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "finding/finding.hpp"

namespace tpuport::port {

/// The edits to one file in one round. A fix that touches another's text waits for the next round.
class EditSet {
 public:
  /// Takes all of `edits` or, if one clashes, none. An edit that is here already is no clash.
  bool add(std::span<const finding::Edit> edits);

  /// In order of position.
  [[nodiscard]] const std::vector<finding::Edit>& edits() const { return edits_; }

 private:
  std::vector<finding::Edit> edits_;
};

/// Adds a space where new text would run into a keyword, as in `return(x).cuda()`. The edits are in
/// order of position.
void part_from_keywords(std::string_view source, std::span<finding::Edit> edits);

}  // namespace tpuport::port
