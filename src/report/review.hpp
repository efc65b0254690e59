#pragma once

// The page that `tpuport report` writes. Each part is in the file named after it.

#include <filesystem>
#include <string>

#include "commands/review.hpp"
#include "report/html.hpp"
#include "report/json.hpp"

namespace tpuport::report {

/// One page, which loads nothing and runs no script.
std::string review_page(const commands::Review& review);

/// Whether a file is such a page, so that it may be replaced.
bool is_review_page(const std::filesystem::path& file);

Json review_json(const commands::Review& review, const std::string& path);

Html review_steps(const commands::Review& review);
Html review_memory(const fit::Result& sizing);
Html review_cost(const fit::Result& sizing);
Html review_findings(const commands::Review& review);
Html review_diff(const commands::Review& review);
std::string_view review_style();

}  // namespace tpuport::report
