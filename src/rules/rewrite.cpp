#include "rules/rewrite.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "program/library.hpp"
#include "program/lines.hpp"
#include "program/loops.hpp"
#include "program/references.hpp"

namespace tpuport::rules {
namespace {

using namespace program;
using ast::as;
using ast::is;

/// The offset of the first `wanted` from `offset` on, between tokens that hold no strings.
std::uint32_t find_punctuation(std::string_view text, std::uint32_t offset, char wanted) {
  for (; text[offset] != wanted; ++offset) {
    if (text[offset] == '#')
      offset = static_cast<std::uint32_t>(text.find_first_of("\r\n", offset));
  }
  return offset;
}

/// What parts a new first argument from those that follow the parenthesis at `open`.
const char* separator_after(const File& file, const ast::Call& call, std::uint32_t open) {
  if (!has_arguments(call)) return "";
  const char next = file.source().text()[open + 1];
  return next == '\n' || next == '\r' || next == ' ' ? "," : ", ";
}

bool needs_parentheses_as_argument(const ast::Expr& expression) {
  return is<ast::Yield>(&expression) || is<ast::YieldFrom>(&expression) ||
         is<ast::NamedExpr>(&expression);
}

/// `f"{x=}"` prints its own source.
bool is_printed_as_source(const File& file, const ast::Node& node) {
  for (const ast::Node* at = &node; at->parent != nullptr; at = at->parent) {
    if (!is<ast::FormattedValue>(at->parent)) continue;
    const std::string_view rest = file.source().text().substr(at->range.end);
    if (rest.substr(std::min(rest.find_first_not_of(" )"), rest.size())).starts_with('='))
      return true;
  }
  return false;
}

bool is_compiled_by_torchscript(const Program& program, const ast::Node& node) {
  const auto is_compiler = [&](const ast::Expr* decorator) {
    return is_one_of(program.qualified_name(*decorator),
                     {"torch.jit.script", "torch.jit.script_method", "torch.jit.export"});
  };
  for (const ast::Node* at = node.parent; at != nullptr; at = at->parent) {
    const auto* function = as<ast::FunctionDef>(at);
    if (function != nullptr && std::ranges::any_of(function->decorators, is_compiler)) return true;
  }
  return function_of(node) != nullptr && program.loops().is_in_model(node) &&
         std::ranges::any_of(program.index().method_calls("script"), [&](const ast::Call* call) {
           return is_compiler(call->func) &&
                  program.imports().connected(program.file_of(*call), program.file_of(node));
         });
}

}  // namespace

std::string runtime_name(const File& file) {
  for (const auto* alias : file.named<ast::Alias>(file.module(), kRuntimePackage)) {
    const bool binds_package =
        alias->name == kRuntimePackage ||
        (last_name(alias->name) == kRuntimePackage && !alias->asname.empty());
    if (binds_package && is<ast::Module>(&scope_of(*alias))) return std::string(bound_name(*alias));
  }
  std::string name(kRuntimePackage);
  while (!file.scopes().spelling(name).empty()) name += '_';
  return name;
}

bool is_used_as_function(const Program& program, const ast::Expr& reference) {
  if (const auto* access = as<ast::Attribute>(&reference)) {
    if (access->context != ast::Context::Load) return false;
  }
  const ast::Node* context = reference.parent;
  if (const auto* parameter = as<ast::Parameter>(context))
    return parameter->annotation != &reference;
  if (const auto* declaration = as<ast::AnnAssign>(context))
    return declaration->value == &reference;
  if (const auto* function = as<ast::FunctionDef>(context)) return function->returns != &reference;
  if (const ast::Call* call = call_taking(reference)) {
    return first_name(program.callee_name(*call)) != "builtins" &&
           first_name(program.callee_name(*call)) != "inspect";
  }
  return call_of(reference) != nullptr || is<ast::Assign>(context) || is<ast::IfExp>(context) ||
         is<ast::Return>(context) || is<ast::Dict>(context);
}

Rewrite::Rewrite(const Program& program, const ast::Node& anchor)
    : program_(&program), file_(&program.file_of(anchor)), anchor_(&anchor) {}

std::string Rewrite::name(std::string_view helper) const {
  return fmt::format("{}.{}", runtime_name(*file_), helper);
}

Rewrite& Rewrite::replace(ast::Range range, std::string text) {
  fix_.edits.push_back({range, std::move(text)});
  return *this;
}

Rewrite& Rewrite::replace(const ast::Node& node, std::string text) {
  return replace(node.range, std::move(text));
}

Rewrite& Rewrite::rename(const ast::Expr& node, std::string_view helper) {
  return replace(node, name(helper));
}

Rewrite& Rewrite::wrap(const ast::Expr& node, std::string_view helper) {
  return rebuild(node, node, name(helper) + "(", ")");
}

Rewrite& Rewrite::rebuild(const ast::Expr& outer, const ast::Expr& inner, std::string prefix,
                          std::string suffix) {
  const ast::Range before{outer.range.begin, inner.range.begin};
  const ast::Range after{inner.range.end, outer.range.end};
  possible_ = possible_ && !has_comment(*file_, before) && !has_comment(*file_, after) &&
              !needs_parentheses_as_argument(inner);
  // `if"cuda"in d` has no space to keep the new name apart from the keyword.
  const char previous = before.begin > 0 ? file_->source().text()[before.begin - 1] : ' ';
  if (std::isalnum(static_cast<unsigned char>(previous)) != 0) prefix.insert(0, " ");
  return replace(before, std::move(prefix)).replace(after, std::move(suffix));
}

Rewrite& Rewrite::method_to_function(const ast::Call& call, std::string_view helper) {
  const ast::Expr& object = *receiver_of(call);
  const std::string_view source = file_->source().text();
  const std::uint32_t dot = find_punctuation(source, object.range.end, '.');
  const std::uint32_t open = find_punctuation(source, call.func->range.end, '(');

  possible_ = possible_ && !call.func->parenthesized;
  // The object's own parentheses go, unless they hold a comment or are needed.
  const bool keeps_parentheses = needs_parentheses_as_argument(object) ||
                                 has_comment(*file_, {call.range.begin, object.range.begin}) ||
                                 has_comment(*file_, {object.range.end, dot});
  const std::uint32_t start = keeps_parentheses ? call.range.begin : object.range.begin;
  return replace({call.range.begin, start}, name(helper) + "(")
      .replace({keeps_parentheses ? dot : object.range.end, open + 1},
               separator_after(*file_, call, open));
}

Rewrite& Rewrite::operands_to_function(const ast::Node& whole,
                                       std::initializer_list<const ast::Expr*> operands,
                                       std::string_view helper) {
  std::uint32_t begin = whole.range.begin;
  std::string glue = name(helper) + "(";
  for (const ast::Expr* operand : operands) {
    const ast::Range gap{std::exchange(begin, operand->range.end), operand->range.begin};
    possible_ = possible_ && !has_comment(*file_, gap) && !needs_parentheses_as_argument(*operand);
    replace(gap, std::exchange(glue, ", "));
  }
  possible_ = possible_ && !has_comment(*file_, {begin, whole.range.end});
  return replace({begin, whole.range.end}, ")");
}

Rewrite& Rewrite::call_through(const ast::Call& call, std::string_view helper) {
  const std::uint32_t open = find_punctuation(file_->source().text(), call.func->range.end, '(');
  return replace({call.range.begin, call.range.begin}, name(helper) + "(")
      .replace({open, open + 1}, separator_after(*file_, call, open));
}

Rewrite& Rewrite::add_keyword(const ast::Call& call, std::string_view keyword) {
  std::uint32_t end = call.range.end - 1;
  if (!has_arguments(call)) return replace({end, end}, std::string(keyword));
  const ast::Node* last = call.keywords.empty() ? nullptr : call.keywords.back();
  if (last == nullptr || (!call.args.empty() && call.args.back()->index > last->index)) {
    last = call.args.back();
  }
  possible_ = possible_ && !last->parenthesized && !is<ast::GeneratorExp>(last);
  end = last->range.end;
  return replace({end, end}, fmt::format(", {}", keyword));
}

Rewrite& Rewrite::add_string(const ast::SequenceExpr& strings, std::string_view word) {
  const auto first = std::ranges::find_if(strings.elements, [](const ast::Expr* element) {
    return string_literal(element) && !element->parenthesized;
  });
  possible_ = possible_ && first != strings.elements.end();
  if (!possible_) return *this;
  const std::uint32_t start = (*first)->range.begin;
  return replace({start, start}, fmt::format("{0}{1}{0}, ", text(**first).back(), word));
}

Rewrite& Rewrite::insert_before(const ast::Stmt& statement, std::string_view code) {
  if (!starts_line(*file_, statement)) {
    return replace({statement.range.begin, statement.range.begin}, fmt::format("{}; ", code));
  }
  const std::uint32_t start = lines_of(*file_, statement).begin;
  return replace({start, start}, fmt::format("{}{}{}", indentation_of(*file_, statement), code,
                                             file_->source().newline()));
}

Rewrite& Rewrite::insert_after(const ast::Stmt& statement, std::string_view code) {
  if (!stands_alone(*file_, statement)) {
    return replace({statement.range.end, statement.range.end}, fmt::format("; {}", code));
  }
  const std::uint32_t end = lines_of(*file_, statement).end;
  return replace({end, end}, fmt::format("{}{}{}", file_->source().newline(),
                                         indentation_of(*file_, statement), code));
}

Rewrite& Rewrite::unsafe() {
  fix_.safety = finding::Safety::unsafe;
  return *this;
}

std::optional<finding::Fix> Rewrite::build() const {
  if (fix_.edits.empty()) return fix_;
  if (!possible_ || is_printed_as_source(*file_, *anchor_) ||
      is_compiled_by_torchscript(*program_, *anchor_)) {
    return std::nullopt;
  }
  return fix_;
}

}  // namespace tpuport::rules
