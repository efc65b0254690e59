#include "program/observed.hpp"

#include <algorithm>

#include "program/program.hpp"

namespace tpuport::program {
namespace {

std::vector<evidence::Observation> seen_on(const Program& program, Fact fact,
                                           const ast::Node& node) {
  if (program.observations().empty()) return {};
  const File& file = program.file_of(node);
  // Python gives a call the line where it starts or, in a chain, the line of the method's name.
  const auto* call = ast::as<ast::Call>(&node);
  const std::uint32_t end = call != nullptr            ? call->func->range.end
                            : ast::is_expression(node) ? node.range.end
                                                       : node.range.begin;
  return program.observations().on(
      fact, {file.stored_at(), file.source().position(node.range.begin).line},
      file.source().position(end).line);
}

const ast::FunctionDef* function_at(const Program& program, const evidence::Line& line) {
  const auto file = std::ranges::find_if(
      program.files(), [&](const auto& candidate) { return candidate->stored_at() == line.path; });
  if (file == program.files().end()) return nullptr;
  const ast::Range range = (*file)->source().line_range(line.number);
  const ast::FunctionDef* innermost = nullptr;
  for (const auto* function : (*file)->all<ast::FunctionDef>()) {
    if (function->body.front()->range.begin < range.end && range.begin < function->range.end)
      innermost = function;
  }
  return innermost;
}

}  // namespace

bool was_seen(const Program& program, Fact fact, const ast::Node& node) {
  return !seen_on(program, fact, node).empty();
}

std::vector<const ast::Node*> seen_callees(const Program& program, const ast::Call& call) {
  std::vector<const ast::Node*> functions;
  for (const evidence::Observation& seen : seen_on(program, Fact::calls, call)) {
    const ast::Node* function = function_at(program, seen.callee);
    // A comprehension or a lambda has a frame of its own inside its function.
    if (function != nullptr && function != function_of(call) &&
        std::ranges::count(functions, function) == 0) {
      functions.push_back(function);
    }
  }
  return functions;
}

}  // namespace tpuport::program
