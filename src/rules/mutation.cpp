#include "rules/mutation.hpp"

#include <algorithm>
#include <unordered_set>

#include "program/calls.hpp"
#include "program/references.hpp"

namespace tpuport::rules {
namespace {

using namespace program;
using ast::as;
using ast::is;
using Tag = Referent::Tag;

constexpr std::size_t kMostAliases = 200;
constexpr Trait kTrained =
    Trait::module | Trait::optimizer | Trait::scheduler | Trait::scaler | Trait::loader;
constexpr Trait kUnchanging = Trait::none | Trait::number | Trait::text | Trait::device |
                              Trait::dtype | Trait::criterion | Trait::parser |
                              Trait::summary_writer;

bool is_generator(const Referent& made) {
  return made.tag == Tag::external_result &&
         is_one_of(last_name(made.name), {"Generator", "default_rng", "RandomState", "Random"});
}

/// Flax NNX changes its modules, optimizers, metrics and streams of keys in place.
bool is_nnx_object(const Referent& made) {
  return made.tag == Tag::external_result && is_in_package(made.name, "flax.nnx");
}

/// Code, and what the libraries for files, clocks, logs and precision give.
bool is_stateless(const Referent& referent) {
  if (referent.tag == Tag::external_result) {
    return is_one_of(first_name(referent.name),
                     {"os", "pathlib", "time", "datetime", "logging", "contextlib", "wandb", "math",
                      "tempfile", "matplotlib", "tensorboard_logger"}) ||
           last_name(referent.name).ends_with("autocast") || referent.name == "builtins.open";
  }
  return referent.tag == Tag::external || referent.tag == Tag::function ||
         referent.tag == Tag::type || referent.tag == Tag::cuda_text;
}

/// `list(range(n))` and `os.listdir(path)` look so too, so a write to such a value still counts.
bool looks_constant(const Value& value) {
  const bool is_made_outside = value.may_be(Tag::external_result);
  return !value.empty() && std::ranges::all_of(value.referents(), is_stateless) &&
         !value.may_be(~(is_made_outside ? kUnchanging | Trait::unknown : kUnchanging));
}

bool cannot_change(const Value& value) {
  return value.may_be(Trait::progress_bar | Trait::summary_writer) ||
         (looks_constant(value) && value.traits() == Trait{});
}

bool writes_in_place(std::string_view name) {
  return (name.ends_with('_') && !name.ends_with("__")) ||
         is_one_of(name, {"append",  "appendleft",  "extend",  "insert",  "pop",
                          "popleft", "popitem",     "remove",  "discard", "clear",
                          "update",  "setdefault",  "sort",    "reverse", "rotate",
                          "fill",    "put",         "shuffle", "copyto",  "heappush",
                          "heappop", "heappushpop", "setattr", "next",    "__next__"});
}

/// The model takes a generator of NumPy's for an array, like all else that NumPy makes.
bool draws_from_generator(std::string_view name) {
  return is_one_of(name, {"random",
                          "rand",
                          "randn",
                          "randint",
                          "random_sample",
                          "integers",
                          "choice",
                          "permutation",
                          "permuted",
                          "uniform",
                          "normal",
                          "standard_normal",
                          "multivariate_normal",
                          "lognormal",
                          "beta",
                          "binomial",
                          "dirichlet",
                          "exponential",
                          "gamma",
                          "geometric",
                          "gumbel",
                          "laplace",
                          "multinomial",
                          "poisson",
                          "spawn"});
}

/// Methods whose result is, or holds, a part of the object.
bool gives_a_part(std::string_view name) {
  return is_one_of(name, {"get", "items", "values", "view", "reshape", "detach", "numpy"});
}

bool only_reads(std::string_view name) {
  return is_one_of(
      name, {"to",    "cuda",  "cpu",   "size",    "dim",     "item",      "float",  "long",
             "sum",   "mean",  "max",   "min",     "clone",   "copy",      "keys",   "format",
             "join",  "lower", "split", "squeeze", "repeat",  "unsqueeze", "expand", "startswith",
             "info",  "debug", "write", "flush",   "warning", "log",       "exists", "add_scalar",
             "index", "type",  "t",     "tolist",  "astype",  "transpose", "permute"});
}

/// Follows an object through its parts and its other names, in search of a write.
class WriteFinder {
 public:
  explicit WriteFinder(const Program& program) : program_(program) {}

  bool from(const ast::Expr& object) {
    if (cannot_change(program_.value(object))) return false;
    const ast::Node& context = *object.parent;
    if (const auto* access = as<ast::Attribute>(&context)) {
      if (const ast::Call* call = call_of(*access)) return through_method(object, *call);
      return access->context != ast::Context::Load || from(*access);
    }
    if (const auto* access = as<ast::Subscript>(&context)) {
      return access->value == &object && (access->context != ast::Context::Load || from(*access));
    }
    if (const ast::Call* call = call_taking(object)) return through_call(object, *call);
    if (looks_constant(program_.value(object))) return false;
    if (call_of(object) != nullptr) return true;
    if (const auto* update = as<ast::AugAssign>(&context)) {
      return update->target == &object && !program_.value(object).may_be(Trait::config);
    }
    if (const auto* repeated = as<ast::For>(&context)) return through_target(*repeated->target);
    if (const auto* clause = as<ast::Comprehension>(&context)) {
      return clause->iter == &object && through_target(*clause->target);
    }
    if (const auto* assignment = as<ast::Assign>(&context)) {
      return std::ranges::any_of(
          assignment->targets, [this](const ast::Expr* target) { return through_target(*target); });
    }
    const bool hands_on = as_sequence(&context) != nullptr || is<ast::IfExp>(&context) ||
                          is<ast::BoolOp>(&context) || is<ast::Starred>(&context);
    return hands_on && from(static_cast<const ast::Expr&>(context));
  }

 private:
  bool through_method(const ast::Expr& object, const ast::Call& call) {
    const std::string_view name = method_name(call);
    if (writes_in_place(name)) return true;
    if (gives_a_part(name)) return from(call);
    const Value value = program_.value(object);
    if (value.may_be(kTrained) || value.may_be(Tag::instance)) return true;
    if (value.may_be(Trait::array) && draws_from_generator(name)) return true;
    return !only_reads(name) && !looks_constant(value) &&
           !value.may_be(kTensor | Trait::array | Trait::config);
  }

  bool through_call(const ast::Expr& object, const ast::Call& call) {
    const auto sites = program_.calls().likely_callees(call);
    for (const CallSite& site : sites) {
      const ast::Parameter* parameter = parameter_for(site, object);
      if (parameter != nullptr && !program_.calls().is_forward(*site.function) &&
          through_binding(*parameter)) {
        return true;
      }
    }
    if (!sites.empty()) return false;
    if (const auto* keyword = as<ast::Keyword>(object.parent)) {
      return is_one_of(keyword->name, {"out", "generator", "rng", "random_state"});
    }
    const auto* function = as<ast::Name>(call.func);
    const std::string_view name = function != nullptr ? function->id : method_name(call);
    if (is_one_of(name, {"enumerate", "zip", "iter", "reversed", "islice", "getattr", "vars"})) {
      return from(call);
    }
    // `items.append(x)` and `x.add_(y)` write to what they are called on.
    const bool is_function = function != nullptr || !program_.callee_name(call).empty();
    return argument(call, 0) == &object &&
           (is_function ? writes_in_place(name) : name == "shuffle");
  }

  bool through_target(const ast::Expr& target) {
    if (const auto* targets = as_sequence(&target)) {
      return std::ranges::any_of(targets->elements,
                                 [this](const ast::Expr* part) { return through_target(*part); });
    }
    return is<ast::Name>(&target) && through_binding(target);
  }

  bool through_binding(const ast::Node& site) {
    if (!seen_.insert(&site).second) return false;
    return seen_.size() > kMostAliases ||
           std::ranges::any_of(uses_of_binding(program_, site),
                               [this](const ast::Expr* use) { return from(*use); });
  }

  const Program& program_;
  std::unordered_set<const ast::Node*> seen_;
};

}  // namespace

bool may_change(const Program& program, const ast::Name& use) {
  const Value value = program.value(use);
  if (cannot_change(value)) return false;
  return value.may_be(kTrained) || value.may_be(Tag::instance) ||
         std::ranges::any_of(value.referents(), is_generator) ||
         std::ranges::any_of(value.referents(), is_nnx_object) || WriteFinder(program).from(use);
}

}  // namespace tpuport::rules
