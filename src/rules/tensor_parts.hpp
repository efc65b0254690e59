#pragma once

// What becomes of a part of a tensor, which decides whether a stand-in of static shape will do.

#include "program/program.hpp"

namespace tpuport::rules {

/// Whether the selection only goes through elementwise arithmetic into sums, means and losses.
bool is_only_reduced(const program::Program& program, const ast::Expr& selection);

/// Whether the view, or one of it, is written to.
bool is_written_through(const program::Program& program, const ast::Subscript& view);

}  // namespace tpuport::rules
