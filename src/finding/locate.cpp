#include "finding/locate.hpp"

#include <algorithm>

namespace tpuport::finding {

Location locate(const program::File& file, python::Range range) {
  const python::Source& source = file.source();
  const python::CellPosition start = file.position(range.begin);
  const python::Range line = source.line_range(source.position(range.begin).line);
  return {.path = file.display_path(),
          .line = start.line,
          .column = start.column,
          .end_column = source.position(std::min(range.end, line.end)).column,
          .line_text = text_to_keep(source.text(line)),
          .cell = start.cell};
}

}  // namespace tpuport::finding
