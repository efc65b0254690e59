#include "finding/text_input.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace tpuport::finding {

const std::vector<std::size_t>& TextInput::line_starts() const {
  if (!line_starts_.empty()) return line_starts_;
  line_starts_.push_back(0);
  for (std::size_t end = text_.find('\n'); end != std::string::npos;
       end = text_.find('\n', end + 1)) {
    line_starts_.push_back(end + 1);
  }
  return line_starts_;
}

Location TextInput::locate(std::string_view part) const {
  const auto offset = static_cast<std::size_t>(part.data() - text_.data());
  const auto next = std::ranges::upper_bound(line_starts(), offset);
  const std::size_t start = *(next - 1);
  const std::string_view line = text().substr(start, text_.find('\n', start) - start);
  const auto column_at = [&](std::size_t at) {
    return static_cast<std::uint32_t>(support::count_characters(line.substr(0, at - start)) + 1);
  };
  Location location = {.path = path_,
                       .line = static_cast<std::uint32_t>(next - line_starts().begin()),
                       .column = column_at(offset),
                       .end_column = column_at(offset + part.size()),
                       .line_text = text_to_keep(line)};
  if (auto cell = cells_.upper_bound(location.line); cell != cells_.begin()) {
    --cell;
    location.line -= cell->first - 1;
    location.cell = cell->second;
  }
  return location;
}

Location TextInput::locate_line(std::uint32_t line) const {
  if (line == 0 || line > line_starts().size()) return {.path = path_};
  const std::string_view rest = text().substr(line_starts()[line - 1]);
  return locate(support::trim(rest.substr(0, rest.find('\n'))));
}

}  // namespace tpuport::finding
