#include "program/program.hpp"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "program/calls.hpp"
#include "program/classes.hpp"
#include "program/devices.hpp"
#include "program/loops.hpp"
#include "program/values.hpp"
#include "support/parallel.hpp"

namespace tpuport::program {
namespace {

constexpr std::size_t kMaxSlices = 16;
/// Fewer questions than this take less time than starting a thread.
constexpr std::size_t kFewNodes = 100;

std::string_view folder_of(const File& file) {
  const std::string_view path = file.path().native();
  return path.substr(0, path.rfind('/'));
}

}  // namespace

Program::Program(Files files, std::filesystem::path root, evidence::Observations observations,
                 std::size_t slice_nodes)
    : Program(std::make_shared<Shared>(
          Shared{std::move(files), std::move(root), std::move(observations)})) {
  Shared& shared = *shared_;
  support::parallel_for(2, [&](std::size_t task) {
    if (task == 0) shared.index = std::make_unique<Index>(shared.files);
    if (task == 1) shared.imports = std::make_unique<Imports>(shared.files, shared.root);
  });
  cut(slice_nodes);
  shared.classes = std::make_unique<Classes>(*this);
  shared.classes->link();
  // What was inferred to find the bases knew nothing of inheritance.
  forget();
}

Program::Program(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {
  forget();
}

Program::~Program() = default;

void Program::forget() {
  values_ = std::make_unique<Values>(*this);
  calls_ = std::make_unique<Calls>(*this);
  for (const auto& slice : slices_) slice->forget();
}

// Files of one folder use each other most, so a folder goes whole to the slice that has least.
void Program::cut(std::size_t slice_nodes) {
  std::size_t total = 0;
  for (const auto& file : files()) total += file->tree().nodes().size();
  std::vector<std::size_t> sizes(std::min(std::bit_floor(total / slice_nodes), kMaxSlices));
  if (sizes.size() < 2) return;
  while (slices_.size() < sizes.size()) slices_.push_back(fork());
  auto size = sizes.begin();
  std::string_view folder;
  for (const auto& file : files()) {
    if (std::exchange(folder, folder_of(*file)) != folder_of(*file) ||
        *size > total / sizes.size()) {
      size = std::ranges::min_element(sizes);
    }
    *size += file->tree().nodes().size();
    slice_numbers_.push_back(static_cast<std::size_t>(size - sizes.begin()));
  }
}

std::unique_ptr<Program> Program::fork() const {
  return std::unique_ptr<Program>(new Program(shared_));
}

const Program& Program::slice_of(const ast::Node& node) const {
  return slices_.empty() ? *this : *slices_[slice_numbers_[index().place_of(node)]];
}

std::vector<const Program*> Program::slices() const {
  if (slices_.empty()) return {this};
  std::vector<const Program*> all;
  all.reserve(slices_.size());
  for (const auto& slice : slices_) all.push_back(slice.get());
  return all;
}

void Program::in_slices(const std::vector<const ast::Node*>& nodes,
                        const std::function<void(const Program&, std::size_t)>& work) const {
  const std::vector<const Program*> all = slices();
  const auto work_in = [&](std::size_t number) {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (&slice_of(*nodes[i]) == all[number]) work(*all[number], i);
    }
  };
  support::parallel_for(all.size(), work_in,
                        nodes.size() < kFewNodes ? 1 : support::thread_count());
}

void Program::infer(const std::vector<const ast::Expr*>& expressions) const {
  std::ignore = map(expressions, std::mem_fn(&Program::value));
}

const Devices& Program::devices() const {
  if (!devices_) devices_ = std::make_unique<Devices>(*this);
  return *devices_;
}

const Loops& Program::loops() const {
  if (!loops_) loops_ = std::make_unique<Loops>(*this);
  return *loops_;
}

Value Program::value(const ast::Node& node) const {
  return slice_of(node).values_->of(node);
}

bool Program::starts_at_import(const ast::Expr& expression) const {
  const ast::Expr* start = &expression;
  while (const auto* access = ast::as<ast::Attribute>(start)) start = access->value;
  const auto* name = ast::as<ast::Name>(start);
  if (name == nullptr) return false;
  const auto variable = file_of(*name).scopes().visible(*name);
  return variable.empty() || ast::is<ast::Module>(variable.front().scope) ||
         std::ranges::all_of(variable,
                             [](const Binding& one) { return ast::is<ast::Alias>(one.site); });
}

std::string_view Program::qualified_name(const ast::Expr& expression) const {
  if (!starts_at_import(expression)) return {};
  const Value named = value(expression);
  const bool is_one_external = named.referents().size() == 1 &&
                               named.may_be(Referent::Tag::external) &&
                               !named.may_be(Trait::unknown);
  return is_one_external ? named.referents().front().name : std::string_view();
}

}  // namespace tpuport::program
