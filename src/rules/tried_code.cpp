#include "rules/tried_code.hpp"

#include <algorithm>

#include "program/calls.hpp"
#include "program/loops.hpp"

namespace tpuport::rules {
namespace {

using namespace program;
using ast::as;
using ast::is;

constexpr int kMaxCallDepth = 2;

/// Whether the handler takes the error of a missing GPU, and lets the script go on.
bool goes_on_without_gpu(const File& file, const ast::ExceptHandler& handler) {
  if (is<ast::Raise>(handler.body.back())) return false;
  const auto* last = as<ast::ExprStmt>(handler.body.back());
  const auto* call = last != nullptr ? as<ast::Call>(last->value) : nullptr;
  if (call != nullptr && is_one_of(last_name(file.text(*call->func)), {"exit", "quit"}))
    return false;
  return handler.type == nullptr ||
         std::ranges::any_of(file.all<ast::Name>(*handler.type), [](const ast::Name* name) {
           return is_one_of(name->id, {"BaseException", "Exception", "AssertionError",
                                       "RuntimeError", "TypeError"});
         });
}

/// The `try` stands in the node's function, or around every call of that.
bool is_tried(const Program& program, const ast::Node& node, int depth) {
  const auto catches = [&](const ast::ExceptHandler* handler) {
    return goes_on_without_gpu(program.file_of(node), *handler);
  };
  const ast::Node* function = function_of(node);
  for (const ast::Node* at = node.parent; at != function && at != nullptr; at = at->parent) {
    const auto* attempt = as<ast::Try>(at);
    if (attempt == nullptr || !is_within(node, attempt->body) ||
        std::ranges::none_of(attempt->handlers, catches)) {
      continue;
    }
    // Around steps, it is there for other errors, such as a lack of memory.
    const Effect steps = Effect::backward | Effect::training_loop | Effect::inference_loop;
    return !has(program.loops().effects().of(attempt->body), steps) &&
           !program.loops().heat(*attempt);
  }
  if (function == nullptr || depth == kMaxCallDepth) return false;
  const auto sites = program.calls().callers(*function).sites;
  return !sites.empty() && std::ranges::all_of(sites, [&](const CallSite& site) {
    return is_tried(program, *site.call, depth + 1);
  });
}

}  // namespace

bool is_tried(const Program& program, const ast::Node& node) {
  return is_tried(program, node, 0);
}

}  // namespace tpuport::rules
