#include <fmt/format.h>

#include <algorithm>

#include "program/loops.hpp"
#include "program/references.hpp"
#include "program/scripts.hpp"
#include "rules/check.hpp"
#include "rules/frameworks.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
Under SPMD one process holds the whole batch, so there is no other rank to exchange anything with.
A training step that gathers other ranks' features, or averages gradients by hand, is written for a
process on each device. `anydevice.launch()` starts the script again once for each chip, through
`torch_xla.launch`. Off XLA and on one chip it does nothing.

```diff
 if __name__ == "__main__":
+    anydevice.launch()
     main()
```

`DistributedDataParallel` then averages the gradients as the backward pass ends, before any
clipping. This route cannot run on virtual devices, so `verify --chips` reports it as unproven.

An `all_reduce` of a loss or a statistic is right under SPMD, and is not reported.
)md";

bool sends_gradient(const Program& program, const ast::Call& call) {
  const ast::Expr* tensor = argument(call, 0, "tensor");
  return tensor != nullptr &&
         std::ranges::any_of(program.file_of(call).all<ast::Attribute>(*tensor),
                             [](const ast::Attribute* part) { return part->attr == "grad"; });
}

bool exchanges(const Program& program, const ast::Call& call) {
  const std::string_view name = last_name(program.callee_name(call));
  if (name == "all_reduce") return sends_gradient(program, call);
  return is_one_of(
      name, {"all_gather", "all_gather_into_tensor", "reduce_scatter", "reduce_scatter_tensor",
             "all_to_all", "all_to_all_single", "send", "recv", "isend", "irecv"});
}

/// The methods of such a class run through `apply`, which the search for hot code does not follow.
bool is_in_autograd_function(const Program& program, const ast::Call& call) {
  const ast::ClassDef* owner = class_of(function_of(call));
  return owner != nullptr && std::ranges::any_of(owner->bases, [&](const ast::Expr* base) {
           return program.qualified_name(*base) == "torch.autograd.Function";
         });
}

bool is_in_training(const Program& program, const ast::Call& call, const FileSet& files) {
  if (!files.contains(&program.file_of(call))) return false;
  if (is_in_autograd_function(program, call)) return true;
  const auto heat = program.loops().heat(call);
  return heat &&
         (heat->loop == nullptr || (heat->loop->kind != StepLoop::Kind::inference &&
                                    files.contains(&program.file_of(*heat->loop->statement))));
}

/// Under the main guard, so that importing the script starts nothing.
const ast::Stmt* first_work(const File& script) {
  const ast::Block body = script.module().body;
  for (const ast::Stmt* statement : body) {
    const auto* guard = as<ast::If>(statement);
    if (guard != nullptr && is_main_test(*guard->test)) return guard->body.front();
  }
  const auto first = std::ranges::find_if_not(body, [](const ast::Stmt* statement) {
    const auto* lone = as<ast::ExprStmt>(statement);
    return is<ast::Import>(statement) || is<ast::ImportFrom>(statement) ||
           (lone != nullptr && string_literal(lone->value));
  });
  return first == body.end() ? nullptr : *first;
}

void run(Context& context) {
  const Program& program = context.program();
  std::vector<const ast::Call*> collectives;
  for (const ast::Expr* reference : references_into(program, "torch.distributed")) {
    const ast::Call* call = call_of(*reference);
    if (call != nullptr && exchanges(program, *call)) collectives.push_back(call);
  }
  if (collectives.empty()) return;
  const auto groups = references_to(
      program, {"torch.distributed.init_process_group", "anydevice.init_process_group"});
  const auto launches = references_to(program, {"anydevice.launch", "torch_xla.launch"});
  const auto sharded = references_into(program, "torch.distributed.fsdp");
  const auto ported =
      references_to(program, {"anydevice.FullyShardedDataParallel", "anydevice.fully_shard"});
  for (const auto& file : program.files()) {
    const File* script = &*file;
    if (!is_script(*script) || script->is_notebook()) continue;
    const FileSet files = program.imports().with_imports({script});
    if (!is_any_in(program, groups, files) || is_any_in(program, launches, FileSet{script}) ||
        is_any_in(program, sharded, files) || is_any_in(program, ported, files)) {
      continue;
    }
    const auto own = std::ranges::find_if(
        collectives, [&](const ast::Call* call) { return is_in_training(program, *call, files); });
    const ast::Stmt* start = first_work(*script);
    if (own == collectives.end() || start == nullptr) continue;
    Rewrite fix = context.rewrite(*start);
    fix.insert_before(*start, fix.name("launch") + "()");
    context.report(*start,
                   fmt::format("training calls {}, which needs a process for each chip",
                               context.quote(*(*own)->func)),
                   "Call `anydevice.launch()` first.", fix);
  }
}

}  // namespace

Check own_collectives() {
  return {{.code = "DIS007",
           .name = "own-collectives",
           .severity = Severity::silently_wrong,
           .effort = Effort::minutes,
           .summary = "The training step exchanges tensors between ranks by itself",
           .explanation = kExplanation,
           .fixes = Fixes::safe,
           .fix_reason = "The added call does nothing off XLA and on one chip."},
          run};
}

}  // namespace tpuport::rules
