#include "rules/tensor_parts.hpp"

#include <algorithm>

#include "program/flow.hpp"

namespace tpuport::rules {
namespace {

using namespace program;
using ast::as;
using ast::is;

bool is_elementwise(std::string_view name) {
  return is_one_of(name, {"pow", "abs", "square", "sqrt", "exp", "log", "log1p", "tanh", "sigmoid",
                          "relu", "clamp", "float", "long", "detach", "neg", "eq", "ne"});
}

/// The function that `operand` is given to, or the method called on it, as torch names it.
std::string_view torch_operation(const Program& program, const ast::Expr& operand,
                                 const ast::Call*& call) {
  call = method_call_on(operand);
  if (call != nullptr) return method_name(*call);
  call = call_taking(operand);
  const std::string_view name = call != nullptr ? program.callee_name(*call) : "";
  return first_name(name) == "torch" ? last_name(name) : "";
}

bool is_reduced(const Program& program, const ast::Expr& operand) {
  const ast::Call* call = nullptr;
  const std::string_view operation = torch_operation(program, operand, call);
  if (call == nullptr) return false;
  if (is_one_of(operation, {"sum", "mean"})) {
    return call->keywords.empty() && call->args.size() == (call == call_taking(operand) ? 1U : 0U);
  }
  return call == call_taking(operand) &&
         string_literal(keyword_argument(*call, "reduction")) != "none" &&
         (is_standard_loss(program.callee_name(*call)) ||
          program.value(*call->func).is_only(Trait::criterion));
}

}  // namespace

bool is_standard_loss(std::string_view name) {
  return is_in_package(name, "torch.nn.functional") &&
         is_one_of(last_name(name),
                   {"mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "cross_entropy",
                    "nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"});
}

std::vector<const ast::Call*> reductions_of(const Program& program, const ast::Expr& selection) {
  const auto elementwise = [&](const ast::Expr& operand) -> const ast::Node* {
    const auto* operation = as<ast::BinOp>(operand.parent);
    if (operation != nullptr && operation->op != ast::BinaryOperator::MatMult) return operation;
    if (is<ast::Compare>(operand.parent)) return operand.parent;
    const auto* sign = as<ast::UnaryOp>(operand.parent);
    if (sign != nullptr && sign->op != ast::UnaryOperator::Not) return sign;
    const ast::Call* call = nullptr;
    return is_elementwise(torch_operation(program, operand, call)) ? call : nullptr;
  };
  const Destinations uses = consumers_of(program, selection, elementwise);
  if (uses.escapes) return {};
  std::vector<const ast::Call*> reductions;
  for (const ast::Expr* use : uses.expressions) {
    if (!is_reduced(program, *use)) return {};
    torch_operation(program, *use, reductions.emplace_back());
  }
  return reductions;
}

bool is_only_reduced(const Program& program, const ast::Expr& selection) {
  return !reductions_of(program, selection).empty();
}

bool is_sliced(const Program& program, const ast::Subscript& access) {
  const auto* wrapper = as<ast::Call>(access.value);
  return wrapper != nullptr && program.callee_name(*wrapper) == "anydevice.sliced";
}

bool is_written_through(const Program& program, const ast::Subscript& view) {
  const auto same_storage = [](const ast::Expr& operand) -> const ast::Node* {
    const auto* part = as<ast::Subscript>(operand.parent);
    const auto* access = as<ast::Attribute>(operand.parent);
    if (part != nullptr && part->value == &operand) return part;
    if (access != nullptr && access->attr == "data") return access;
    const ast::Call* call = method_call_on(operand);
    return call != nullptr && is_one_of(method_name(*call), {"view", "reshape", "detach"})
               ? call
               : nullptr;
  };
  bool is_written = false;
  consumers_of(program, view, [&](const ast::Expr& operand) {
    const auto* part = as<ast::Subscript>(&operand);
    const auto* update = as<ast::AugAssign>(operand.parent);
    const auto* keyword = as<ast::Keyword>(operand.parent);
    const ast::Call* call = method_call_on(operand);
    const auto* outer = as<ast::Subscript>(operand.parent);
    is_written |=
        (part != nullptr && part->context != ast::Context::Load) ||
        (outer != nullptr && outer->value == &operand && outer->context != ast::Context::Load) ||
        (update != nullptr && update->target == &operand) ||
        (keyword != nullptr && keyword->name == "out") ||
        (call != nullptr && method_name(*call).ends_with('_'));
    return is_written ? nullptr : same_storage(operand);
  });
  return is_written || view.context != ast::Context::Load;
}

}  // namespace tpuport::rules
