#include "program/devices.hpp"

#include <algorithm>

#include "program/calls.hpp"
#include "program/flow.hpp"
#include "program/library.hpp"
#include "program/program.hpp"
#include "program/references.hpp"
#include "program/values.hpp"

namespace tpuport::program {
namespace {

using ast::as;
using ast::is;
using Tag = Referent::Tag;

/// `"cuda" if ... else "cpu"`, and `{"device": "cuda"}`, name a device wherever they go.
bool is_device_by_context(const ast::Expr& spelling) {
  if (const auto* choice = as<ast::IfExp>(spelling.parent)) {
    const ast::Expr* other = choice->body == &spelling ? choice->orelse : choice->body;
    while (const auto* chained = as<ast::IfExp>(other)) other = chained->orelse;
    return string_literal(other) == "cpu";
  }
  const auto* dict = as<ast::Dict>(spelling.parent);
  for (std::size_t i = 0; dict != nullptr && i < dict->keys.size(); ++i) {
    if (dict->values[i] == &spelling) return string_literal(dict->keys[i]) == "device";
  }
  return false;
}

/// The name under which a value is read or stored: a variable's, an attribute's, a key or a flag's.
std::string label_of(const ast::Node& node) {
  if (const auto* lookup = as<ast::Subscript>(&node))
    return std::string(string_literal(lookup->slice).value_or(""));
  if (const auto* name = as<ast::Name>(&node)) return std::string(name->id);
  if (const auto* parameter = as<ast::Parameter>(&node)) return std::string(parameter->name);
  if (const auto* assignment = as<ast::Assign>(&node))
    return label_of(*assignment->targets.front());
  if (const auto* assignment = as<ast::AnnAssign>(&node)) return label_of(*assignment->target);
  const auto* keyword = as<ast::Keyword>(&node);
  if (keyword == nullptr || keyword->name != "default" || !is<ast::Call>(keyword->parent)) {
    return std::string(mentioned_name(node));
  }
  const std::string flag = flag_destination(*as<ast::Call>(keyword->parent));
  return flag.empty() ? label_of(*keyword->parent->parent) : flag;
}

/// Whether all that is known of an expression is that it comes from the arguments of its function.
bool comes_from_caller(const Program& program, const ast::Expr* expression) {
  constexpr int kMaxSteps = 8;
  for (int step = 0; step < kMaxSteps && expression != nullptr; ++step) {
    if (program.value(*expression).may_be(Tag::external_result)) return false;
    if (const auto* access = as<ast::Attribute>(expression)) {
      expression = access->value;
    } else if (const auto* call = as<ast::Call>(expression)) {
      expression = receiver_of(*call);
    } else if (const auto* name = as<ast::Name>(expression)) {
      const auto bindings = program.file_of(*name).scopes().visible(*name);
      if (!bindings.empty() && is<ast::Parameter>(bindings.front().site)) return true;
      expression = sole_definition(program, *name);
    } else {
      return false;
    }
  }
  return false;
}

/// Who decides which device a destination is.
enum class Choice : std::uint8_t { nobody, callers, own };

Choice choice_of(const Program& program, const ast::Expr& destination) {
  const Value value = program.value(destination);
  // `device=x.device` goes wherever `x` is.
  const auto* access = as<ast::Attribute>(&destination);
  if ((access != nullptr && program.value(*access->value).may_be(kTensor)) ||
      string_literal(&destination) || value.may_be(kTensor | Trait::dtype)) {
    return Choice::nobody;
  }
  const bool is_named = value.may_be(Trait::text | Trait::config) || !value.referents().empty() ||
                        value.is_only(Trait::number);
  return !is_named && comes_from_caller(program, &destination) ? Choice::callers : Choice::own;
}

/// What the project's own functions do with such a keyword is found in them.
const ast::Expr* destination_given_by(const Program& program, const ast::Keyword& keyword) {
  const auto* call = as<ast::Call>(keyword.parent);
  const bool leaves_project =
      call != nullptr && (method_name(*call) == "to" || program.calls().callees(*call).empty());
  return leaves_project ? keyword.value : nullptr;
}

}  // namespace

bool names_the_host(const Program& program, const ast::Expr& device) {
  const auto* call = as<ast::Call>(&device);
  if (call != nullptr && program.callee_name(*call) == "torch.device") {
    return string_literal(argument(*call, 0, "type")) == "cpu";
  }
  return string_literal(&device) == "cpu";
}

bool reads_dtype(const ast::Expr& destination) {
  return is<ast::Attribute>(&destination) && mentioned_name(destination) == "dtype";
}

Devices::Devices(const Program& program) : program_(program) {
  find_destinations();
  program.infer(destinations_);
  trace_origins();
  tests_ =
      find_cuda_tests(program, [this](const ast::Expr& subject) { return is_device(subject); });
  for (const CudaTest& test : tests_) {
    if (!test.means_any_accelerator) cuda_only_.insert(test.guarded.begin(), test.guarded.end());
  }
  find_files();
}

void Devices::find_destinations() {
  const auto add = [this](const ast::Expr* destination) {
    if (destination != nullptr && !reads_dtype(*destination)) destinations_.push_back(destination);
  };
  for (const ast::Call* call : program_.index().method_calls("to")) {
    const bool is_ported = program_.callee_name(*call) == "anydevice.to";
    add(argument(*call, is_ported ? 1 : 0));
  }
  std::vector<const ast::Keyword*> keywords;
  for (const std::string_view name : {"device", "device_type", "map_location"}) {
    std::ranges::copy(program_.index().named<ast::Keyword>(name), std::back_inserter(keywords));
  }
  std::ranges::for_each(program_.map(keywords, destination_given_by), add);
  for (const ast::Call* call :
       calls_to(program_,
                {"torch.device", "torch.autocast", "torch.amp.autocast", "torch.set_default_device",
                 "anydevice.device", "anydevice.pick", "anydevice.autocast"})) {
    add(argument(*call, 0, "type"));
  }
}

template <class T>
void Devices::add_origin(std::vector<const T*>& list, const ast::Node* origin) {
  if (origins_.insert(origin).second) list.push_back(static_cast<const T*>(origin));
}

void Devices::trace_origins() {
  // Libraries such as click, fire and dataclass parsers carry a default to the variable of its
  // name.
  std::unordered_set<std::string> untraced;
  for (const ast::Expr* destination : destinations_) {
    const Value value = program_.value(*destination);
    if (value.may_be(kTensor | Trait::dtype)) continue;
    for (const ast::Node* origin : value.nodes(Tag::cuda_text)) add_origin(cuda_names_, origin);
    for (const ast::Node* origin : value.nodes(Tag::flag)) add_origin(flags_, origin);
    for (const ast::Node* origin : value.nodes(Tag::setting)) add_origin(settings_, origin);
    if (const ast::Node* variable = variable_of(*destination)) origins_.insert(variable);
    if (value.may_be(Trait::unknown | Trait::config)) {
      const ast::Expr* definition = sole_definition(program_, *destination);
      untraced.emplace(label_of(definition != nullptr ? *definition : *destination));
    }
  }
  untraced.erase("");
  add_untraced_names(untraced);
}

void Devices::add_untraced_names(const std::unordered_set<std::string>& labels) {
  for (const auto& file : program_.files()) {
    for (const ast::Constant* text : file->cuda_strings()) {
      const ast::Expr* spelling = cuda_spelling(*text);
      if (spelling == nullptr ||
          !(is_device_by_context(*spelling) || labels.contains(label_of(*spelling->parent))))
        continue;
      add_origin(cuda_names_, spelling);
      const ast::Call* flag = call_taking(*spelling);
      if (flag != nullptr && method_name(*flag) == "add_argument") add_origin(flags_, flag);
    }
  }
}

void Devices::find_files() {
  FileSet seeds;
  const auto add = [&](const ast::Node* node) { seeds.insert(&program_.file_of(*node)); };
  std::ranges::for_each(cuda_names_, add);
  std::ranges::for_each(flags_, add);
  std::ranges::for_each(program_.index().method_calls("cuda"), add);
  for (const std::string_view package : Words{"torch.cuda", "torch.accelerator", kRuntimePackage}) {
    std::ranges::for_each(references_into(program_, package), add);
  }
  // Such a module may be given an accelerator, but a script does not get one by importing it.
  FileSet followers;
  const std::vector<Choice> choices = program_.map(destinations_, choice_of);
  for (std::size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == Choice::own) add(destinations_[i]);
    if (choices[i] == Choice::callers) followers.insert(&program_.file_of(*destinations_[i]));
  }
  const Imports& imports = program_.imports();
  jax_files_ = search_for_jax_files(program_);
  for (const File* file : jax_files_.all) seeds.erase(file);
  leading_files_ = imports.with_importers(std::move(seeds));
  leading_files_.merge(followers);
  files_ = imports.with_imports(leading_files_);
}

const ast::Node* Devices::variable_of(const ast::Expr& expression) const {
  const auto* name = as<ast::Name>(&expression);
  if (name == nullptr) return nullptr;
  const auto bindings = program_.file_of(*name).scopes().visible(*name);
  return bindings.empty() ? nullptr : bindings.front().site;
}

bool Devices::is_device(const ast::Expr& expression) const {
  const Value value = program_.value(expression);
  const auto* access = as<ast::Attribute>(&expression);
  // Whatever has a `.type` that is compared with "cuda" is a `torch.device`.
  return value.may_be(Trait::device) || (access != nullptr && access->attr == "type") ||
         origins_.contains(variable_of(expression)) ||
         std::ranges::any_of(value.referents(), [this](const Referent& origin) {
           return origins_.contains(origin.node);
         });
}

bool Devices::only_runs_on_cuda(const ast::Node& node) const {
  for (const ast::Node* at = &node; at != nullptr; at = at->parent) {
    if (cuda_only_.contains(at)) return true;
  }
  return false;
}

}  // namespace tpuport::program
