#include <fmt/format.h>

#include <algorithm>

#include "program/flow.hpp"
#include "program/loops.hpp"
#include "program/references.hpp"
#include "rules/adaptations.hpp"
#include "rules/collation.hpp"
#include "rules/operations.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Every new length is a new graph, and Transformers pads to the longest text of the batch unless it is
told otherwise.

```diff
+anydevice.use_transformers()
 collator = DataCollatorWithPadding(tokenizer)
-batch = tokenizer(texts, padding=True, return_tensors="pt")
+batch = anydevice.tokenized(tokenizer, texts, padding=True, return_tensors="pt")
```

On XLA both pad on to a multiple of 64, which the attention mask hides. The second fix needs
`--unsafe-fixes` if the code takes the tokens without the mask, or makes labels of them without
ignoring the padding. A tokenizer that is applied once, or to prepare a data set, is not reported.
)md";

bool may_fix_length(const ast::Call& call) {
  return std::ranges::any_of(call.keywords, [](const ast::Keyword* keyword) {
    return keyword->name.empty() || (keyword->name == "pad_to_multiple_of" &&
                                     !is_literal(keyword->value, ast::Literal::None));
  });
}

bool means_longest(const ast::Expr* padding) {
  return is_literal(padding, ast::Literal::True) || string_literal(padding) == "longest";
}

bool makes_batches(const Program& program, const ast::Call& call,
                   const std::vector<const ast::Node*>& collators) {
  if (std::ranges::count(collators, function_of(call)) > 0 || program.loops().heat(call))
    return true;
  return loop_of(call) != nullptr &&
         std::ranges::any_of(consumers_of(program, call).expressions, [&](const ast::Expr* use) {
           return is_moved_to_device(program, *use);
         });
}

/// Code that takes the tokens out of the batch must take the mask too, and ignore padded labels.
bool hides_padding(const Program& program, const ast::Call& call) {
  const File& file = program.file_of(call);
  const ast::Node* around = function_of(call) != nullptr ? function_of(call) : loop_of(call);
  const ast::Node& code = around != nullptr ? *around : call;
  const auto uses = [&](std::string_view key) {
    return !file.named<ast::Attribute>(code, key).empty() ||
           std::ranges::any_of(file.all<ast::Constant>(code),
                               [&](const auto* text) { return string_literal(text) == key; });
  };
  const bool has_labels = uses("labels") || !file.named<ast::Keyword>(code, "labels").empty();
  const auto ignores = [&](const ast::Expr* value) { return is_ignored_label(program, value); };
  const bool ignores_labels = std::ranges::any_of(file.all<ast::UnaryOp>(code), ignores) ||
                              std::ranges::any_of(file.all<ast::Name>(code), ignores);
  return !uses("input_ids") || (uses("attention_mask") && (!has_labels || ignores_labels));
}

void check_tokenizers(Context& context) {
  const Program& program = context.program();
  const auto collators = collate_functions(program);
  for (const auto* padding : program.index().named<ast::Keyword>("padding")) {
    const auto* call = as<ast::Call>(padding->parent);
    if (call == nullptr || !means_longest(padding->value) || may_fix_length(*call) ||
        string_literal(keyword_argument(*call, "return_tensors")) != "pt" ||
        program.callee_name(*call) == "anydevice.tokenized" ||
        library_of(library_callee(program, *call)) || !makes_batches(program, *call, collators)) {
      continue;
    }
    Rewrite fix = context.rewrite(*call).call_through(*call, "tokenized");
    if (!hides_padding(program, *call)) fix.unsafe();
    context.report(
        *padding, fmt::format("{} gives each batch another length", context.quote(*padding)),
        "Call it through `anydevice.tokenized`, and mask the padding of any labels.", fix);
  }
}

void check_collators(Context& context) {
  Unadapted unadapted(context, Library::transformers);
  for (const ast::Call* collator :
       calls_to(context.program(),
                {"transformers.DataCollatorWithPadding", "transformers.DataCollatorForSeq2Seq",
                 "transformers.DataCollatorForTokenClassification",
                 "transformers.DataCollatorForMultipleChoice"})) {
    const ast::Expr* padding = keyword_argument(*collator, "padding");
    if (may_fix_length(*collator) || collator->args.size() > 2 ||
        (padding != nullptr && !means_longest(padding))) {
      continue;
    }
    unadapted.report(
        *collator->func,
        fmt::format("{} gives each batch another length", context.quote(*collator->func)),
        "add `pad_to_multiple_of=64`");
  }
}

void run(Context& context) {
  check_tokenizers(context);
  check_collators(context);
}

}  // namespace

Check tokenizer_padding() {
  return {{.code = "SHP007",
           .name = "tokenizer-padding",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A tokenizer or collator pads each batch to its own longest text",
           .explanation = kExplanation},
          run,
          Reach::any_placement};
}

}  // namespace tpuport::rules
