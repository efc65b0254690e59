#pragma once

// What becomes of a part of a tensor, which decides whether a stand-in of static shape will do.

#include <vector>

#include "program/program.hpp"

namespace tpuport::rules {

/// Whether the dotted name is one of torch's losses that reduce to a mean unless told otherwise.
bool is_standard_loss(std::string_view name);

/// Whether the selection only goes through elementwise arithmetic into sums, means and losses.
bool is_only_reduced(const program::Program& program, const ast::Expr& selection);

/// The sums, means and losses that the selection goes into, if `is_only_reduced`.
std::vector<const ast::Call*> reductions_of(const program::Program& program,
                                            const ast::Expr& selection);

/// Whether the view, or one of it, is written to.
bool is_written_through(const program::Program& program, const ast::Subscript& view);

/// Whether it is `anydevice.sliced(x)[...]` already.
bool is_sliced(const program::Program& program, const ast::Subscript& access);

}  // namespace tpuport::rules
