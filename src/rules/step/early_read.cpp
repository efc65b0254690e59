#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "program/loops.hpp"
#include "program/reads.hpp"
#include "program/scopes.hpp"
#include "rules/barriers.hpp"
#include "rules/check.hpp"
#include "rules/deferral.hpp"
#include "rules/outputs.hpp"
#include "rules/switched_tests.hpp"

namespace tpuport::rules {
namespace {

constexpr std::string_view kExplanation = R"md(
A read makes XLA run just enough to give that one value and keep nothing else. The barrier then
runs it all again.

The best cure is to move the read, and what depends on it, below the barrier:

```diff
-value = loss.item()
-if not math.isfinite(value):
-    sys.exit(1)
 loss.backward()
 optimizer.step()
 anydevice.end_step()
+value = loss.item()
+if not math.isfinite(value):
+    sys.exit(1)
```

Nothing moves past a save, other output or a change to what it reads. If only the tensor changes meanwhile, the
read stays as a deferred `anydevice.item`, and its uses move. Where nothing can move,
`anydevice.ready(loss).item()` puts a barrier right before it, so that nothing is computed twice.
)md";

using Names = std::unordered_set<std::string_view>;

struct Usage {
  Names read;
  Names written;
};

/// A method call or a store through a name may change its object, so it counts as a write.
void add_usage(const Program& program, const ast::Stmt& statement, Usage& usage) {
  for (const auto* name : program.file_of(statement).all<ast::Name>(statement)) {
    usage.read.insert(name->id);
    const ast::Call* call = method_call_on(*name);
    const bool is_tensor = program.value(*name).may_be(kTensor);
    const bool mutates = call != nullptr && program.qualified_name(*name).empty() &&
                         (is_tensor ? method_name(*call).ends_with('_') : true);
    if (name->context != ast::Context::Load || mutates) usage.written.insert(name->id);
  }
  for (const auto* access : program.file_of(statement).all<ast::Attribute>(statement)) {
    if (access->context != ast::Context::Load)
      usage.written.insert(program.file_of(statement).text(*access->value));
  }
}

bool intersect(const Names& one, const Names& other) {
  return std::ranges::any_of(one, [&](std::string_view name) { return other.contains(name); });
}

/// Whether the statement only looks at this step's results, and not at weights that will change.
bool can_wait(const Program& program, const StepLoop& loop, const ast::Stmt& statement) {
  const Effect effects = program.loops().effects().of(statement);
  if ((effects != Effect{} && effects != Effect::output) || leaves_iteration(program, statement)) {
    return false;
  }
  const File& file = program.file_of(statement);
  return std::ranges::none_of(
             file.all<ast::Name>(statement),
             [&](const ast::Name* name) {
               const Value value = program.value(*name);
               const auto is_outside = [&](const ast::Node* site) {
                 return !is_within(*site, *loop.statement);
               };
               const bool is_state = value.may_be(Trait::module | Trait::optimizer |
                                                  Trait::scheduler | Trait::scaler);
               const bool may_be_weight =
                   value.may_be(Trait::device_tensor | Trait::moved | Trait::unknown) &&
                   std::ranges::any_of(file.scopes().reaching(*name), is_outside);
               return name->context == ast::Context::Load && (is_state || may_be_weight);
             }) &&
         std::ranges::count(file.all<ast::Attribute>(statement), "grad", &ast::Attribute::attr) ==
             0;
}

/// The statements from `first` on that can go below the barrier together, with all that use
/// `deferred`; empty if none can.
ast::Block movable(const Program& program, const StepLoop& loop, std::size_t first,
                   std::size_t after, const Names& deferred = {}) {
  const ast::Block body = loop_body(*loop.statement);
  if (first >= after) return {};
  Usage moved{.read = {}, .written = deferred};
  std::size_t end = first;
  for (; end < after; ++end) {
    Usage next;
    add_usage(program, *body[end], next);
    if ((end > first || !deferred.empty()) && !intersect(next.read, moved.written)) break;
    if (!can_wait(program, loop, *body[end])) return {};
    add_usage(program, *body[end], moved);
  }
  Usage passed;
  for (const ast::Stmt* statement : body.subspan(end, after - end)) {
    const Effect effects = program.loops().effects().of(*statement);
    if (has(effects, Effect::output | Effect::unknown_call) ||
        leaves_iteration(program, *statement)) {
      return {};
    }
    add_usage(program, *statement, passed);
  }
  const bool conflicts =
      intersect(moved.written, passed.read) || intersect(moved.read, passed.written);
  return conflicts || end == after ? ast::Block() : body.subspan(first, end - first);
}

/// For `value = t.item()`, where `t` changes before the barrier: the variable.
const ast::Name* variable_taking(const Read& read) {
  const auto* assignment = as<ast::Assign>(read.expression->parent);
  return read.form == Read::Form::item && assignment != nullptr && assignment->targets.size() == 1
             ? as<ast::Name>(assignment->targets.front())
             : nullptr;
}

/// The best of: moving the read below the barrier; moving only its uses; a barrier before it.
Rewrite fix_for(const Context& context, const HotRead& hot, Barrier barrier) {
  const Program& program = context.program();
  const StepLoop& loop = *hot.heat.loop;
  const ast::Block body = loop_body(*loop.statement);
  Rewrite fix = context.rewrite(*hot.read.expression);
  const auto position =
      hot.heat.calls.empty() ? position_in(body, *hot.read.expression) : std::nullopt;
  if (!position || loop.kind != StepLoop::Kind::training)
    return fix.wrap(*hot.read.tensor, "ready");

  if (const ast::Block moved = movable(program, loop, *position, barrier.after); !moved.empty())
    return fix.move_after(moved, *body[barrier.after - 1]);
  const ast::Name* variable = variable_taking(hot.read);
  if (variable != nullptr && variable->parent == body[*position]) {
    const ast::Block uses = movable(program, loop, *position + 1, barrier.after, {variable->id});
    if (!uses.empty()) {
      return fix.method_to_function(*as<ast::Call>(hot.read.expression), "item")
          .move_after(uses, *body[barrier.after - 1],
                      fmt::format("{0} = {1}({0})", variable->id, fix.name("number")));
    }
  }
  return fix.wrap(*hot.read.tensor, "ready");
}

bool is_ready(const Program& program, const Read& read) {
  const auto* call = as<ast::Call>(read.tensor);
  return call != nullptr && program.callee_name(*call) == "anydevice.ready";
}

/// Whether a barrier at `earlier` has run, with no new work since, whenever `later` is reached.
bool is_served_by(const Program& program, const ast::Node& earlier, const ast::Node& later) {
  const ast::Block block = block_of(statement_of(earlier));
  const auto from = position_in(block, earlier);
  const auto to = position_in(block, later);
  return from && to && *from <= *to && !is_conditional(earlier, &statement_of(earlier)) &&
         (*from == *to ||
          !has(program.loops().effects().of(block.subspan(*from + 1, *to - *from)), kWork));
}

void check_read(Context& context, const HotRead& hot, std::optional<Barrier> barrier,
                std::vector<const ast::Node*>& barriers) {
  const Program& program = context.program();
  const ast::Expr& read = *hot.read.expression;
  if (!barrier || !is_before_barrier(program, hot, *barrier) || plan_deferral(program, hot.read) ||
      display_around(program, read) != nullptr ||
      test_ending_in_flag(program, hot.read) != nullptr) {
    return;
  }
  if (std::ranges::any_of(barriers,
                          [&](auto* earlier) { return is_served_by(program, *earlier, read); })) {
    return;
  }
  barriers.push_back(&read);
  if (is_ready(program, hot.read)) return;

  context.report(read, fmt::format("{} reads the device in mid-step", context.quote(read)),
                 "Read it after the barrier, or through `anydevice.ready`.",
                 fix_for(context, hot, *barrier));
}

void run(Context& context) {
  const Program& program = context.program();
  std::vector<const ast::Node*> barriers;
  Barriers of_loops(program);
  const File* file = nullptr;
  for (const HotRead& hot : program.loops().reads()) {
    if (hot.heat.loop == nullptr || !context.covers(*hot.read.expression) ||
        program.loops().is_in_model(*hot.read.expression)) {
      continue;
    }
    if (std::exchange(file, &program.file_of(*hot.read.expression)) != file) barriers.clear();
    check_read(context, hot, of_loops.of(*hot.heat.loop), barriers);
  }
}

}  // namespace

Check early_read() {
  return {{.code = "STP002",
           .name = "early-read",
           .severity = Severity::slow,
           .effort = Effort::minutes,
           .summary = "A value is read before the step's barrier, so the forward pass runs twice",
           .explanation = kExplanation},
          run};
}

}  // namespace tpuport::rules
