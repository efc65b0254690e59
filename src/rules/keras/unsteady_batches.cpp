#include <fmt/format.h>

#include <algorithm>

#include "program/calls.hpp"
#include "program/jax_files.hpp"
#include "program/references.hpp"
#include "rules/check.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
On JAX, `fit` compiles its step again for each shape of batch. These pad each batch to its own
longest row:

```python
dataset.padded_batch(32)                  # give padded_shapes, without None
layers.TextVectorization()                # give output_sequence_length
pad_sequences(rows)                       # in a generator or a PyDataset: give maxlen
```

Choose a length that covers the data, and mask the padding, as `mask_zero=True` does. A short last
batch costs one more compile, and is not reported.
)md";

bool is_missing(const ast::Expr* argument) {
  return argument == nullptr || is_literal(argument, ast::Literal::None);
}

bool leaves_length_open(const File& file, const ast::Expr* shapes) {
  return shapes == nullptr || std::ranges::any_of(file.all<ast::Constant>(*shapes), is_missing);
}

/// Padding a whole data set once gives every batch one shape.
bool runs_for_each_batch(const File& file, const ast::Call& call) {
  const auto* function = as<ast::FunctionDef>(function_of(call));
  return function != nullptr &&
         (function->name == "__getitem__" || !file.all<ast::Yield>(*function).empty());
}

/// The keyword that the call lacks; empty if its batches are steady.
std::string_view missing_keyword(const Program& program, const File& file, const ast::Call& call) {
  if (method_name(call) == "padded_batch")
    return leaves_length_open(file, argument(call, 1, "padded_shapes")) ? "padded_shapes" : "";
  if (method_name(call) == "bucket_by_sequence_length") {
    const bool is_padded = keyword_argument(call, "pad_to_bucket_boundary") != nullptr ||
                           keyword_argument(call, "padded_shapes") != nullptr;
    return is_padded ? "" : "pad_to_bucket_boundary";
  }
  if (!program.starts_at_import(*call.func) || !program.callee_name(call).contains("keras"))
    return "";
  const std::string_view name = last_name(program.callee_name(call));
  if (name == "pad_sequences")
    return is_missing(argument(call, 1, "maxlen")) && runs_for_each_batch(file, call) ? "maxlen"
                                                                                      : "";
  const ast::Expr* mode = keyword_argument(call, "output_mode");
  const bool is_open = name == "TextVectorization" &&
                       (mode == nullptr || string_literal(mode) == "int") &&
                       is_missing(keyword_argument(call, "output_sequence_length"));
  return is_open && !unpacks_arguments({.call = &call}) ? "output_sequence_length" : "";
}

void run(Context& context) {
  const Program& program = context.program();
  const FileSet leading = find_jax_files(program).all;
  for (const File* file : program.imports().with_imports(leading)) {
    for (const auto* call : file->all<ast::Call>()) {
      const std::string_view keyword = missing_keyword(program, *file, *call);
      if (keyword.empty()) continue;
      context.report(*call,
                     "each batch gets the length of its longest row, and each length is compiled",
                     fmt::format("Fix the length with `{}`.", keyword));
    }
  }
}

}  // namespace

Check unsteady_batches() {
  return {{.code = "KER004",
           .name = "unsteady-batches",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "Batches for Keras or JAX are padded to their longest row",
           .explanation = kExplanation},
          run,
          Reach::every_file};
}

}  // namespace tpuport::rules
