#include "rules/flags.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "program/references.hpp"
#include "program/values.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

bool declares_device_flag(const File& file) {
  return std::ranges::any_of(file.all<ast::Call>(), [](const ast::Call* call) {
    return method_name(*call) == "add_device_argument" ||
           (method_name(*call) == "add_argument" && flag_destination(*call) == "device");
  });
}

/// `args, _ = parser.parse_known_args()`, or `parser.parse_known_args()[0]`.
bool drops_the_rest(const Program& program, const ast::Call& parse) {
  if (const auto* item = ast::as<ast::Subscript>(parse.parent))
    return integer_literal(item->slice) == 0;
  const auto* assignment = ast::as<ast::Assign>(parse.parent);
  const auto* targets = assignment != nullptr ? as_sequence(assignment->targets[0]) : nullptr;
  return targets != nullptr && ast::is<ast::Name>(targets->elements.back()) &&
         uses_of_binding(program, *targets->elements.back(), 1).empty();
}

/// Whether something else may be waiting for the words that this parser does not know.
bool leaves_words_to_others(const Program& program, const ast::Call& parse,
                            const std::vector<const ast::Call*>& parses) {
  if (method_name(parse) != "parse_known_args") {
    return argument(parse, 1, "return_remaining_strings") != nullptr &&
           method_name(parse) != "parse_args";
  }
  const FileSet related =
      program.imports().with_imports(program.imports().with_importers({&program.file_of(parse)}));
  const auto is_related = [&](const ast::Node* reader) {
    return !is_within(*reader, parse) && related.contains(&program.file_of(*reader));
  };
  return !drops_the_rest(program, parse) || std::ranges::any_of(parses, is_related) ||
         std::ranges::any_of(references_to(program, {"sys.argv"}), is_related);
}

}  // namespace

std::vector<const ast::Call*> parses_of_command_line(const Program& program) {
  std::vector<const ast::Call*> parses;
  for (const std::string_view method :
       {"parse_args", "parse_known_args", "parse_args_into_dataclasses"}) {
    for (const ast::Call* call : program.index().method_calls(method)) {
      if (program.value(*receiver_of(*call)).may_be(Trait::parser) &&
          as_sequence(argument(*call, 0, "args")) == nullptr) {
        parses.push_back(call);
      }
    }
  }
  std::vector<const ast::Call*> last;
  std::ranges::copy_if(parses, std::back_inserter(last), [&](const ast::Call* parse) {
    return !leaves_words_to_others(program, *parse, parses);
  });
  return last;
}

Rewrite add_flags(const Program& program, const ast::Call& parse, std::string_view helper) {
  Rewrite fix(program, parse);
  const ast::Expr& parser = *receiver_of(parse);
  const ast::Stmt& statement = statement_of(parse);
  if (ast::is<ast::Name>(&parser) && blocks_of(statement)[0].empty() &&
      &scope_of(parse) == &scope_of(statement)) {
    return fix.insert_before(statement, fmt::format("{}({})", fix.name(helper), fix.text(parser)));
  }
  return fix.wrap(parser, helper);
}

void report_missing_device_flag(Context& context, const ast::Call& call) {
  const Program& program = context.program();
  const File& file = program.file_of(call);
  if (declares_device_flag(file)) return;
  // A parser that another file builds may have the flag from there.
  const auto& imported = program.imports().imported_by(file);
  if (std::ranges::any_of(imported,
                          [](const File* other) { return declares_device_flag(*other); })) {
    return;
  }
  context.report(call, "the device cannot be chosen on the command line",
                 "Call `anydevice.add_device_argument(parser)`.",
                 add_flags(program, call, "add_device_argument"));
}

}  // namespace tpuport::rules
