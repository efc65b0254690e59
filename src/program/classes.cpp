#include "program/classes.hpp"

#include <algorithm>
#include <ranges>

#include "program/library.hpp"
#include "program/limits.hpp"
#include "program/program.hpp"
#include "support/parallel.hpp"

namespace tpuport::program {
namespace {

using ast::as;

/// A base class of a framework has thousands; what they add says little about one instance.
constexpr std::size_t kMaxDescendantsSearched = 16;

Trait traits_of_external_base(std::string_view name) {
  if (is_one_of(name, {"builtins.object", "abc.ABC", "typing.Generic"})) return Trait{};
  if (last_name(name) == "LightningModule") return Trait::module;
  return result_traits(name).value_or(Trait::unknown);
}

}  // namespace

const ast::Parameter* as_self(const Program& program, const ast::Expr& name) {
  const auto* variable = as<ast::Name>(&name);
  if (variable == nullptr) return nullptr;
  const auto bindings = program.file_of(name).scopes().visible(*variable);
  const auto* parameter = bindings.empty() ? nullptr : as<ast::Parameter>(bindings.front().site);
  if (parameter == nullptr) return nullptr;
  const ast::Node& function = *parameter->parent;
  const bool is_self = class_of(&function) != nullptr && parameters_of(function)[0] == parameter &&
                       !has_decorator(function, "staticmethod");
  return is_self ? parameter : nullptr;
}

Classes::Classes(const Program& program) : program_(program) {
  for (const auto& file : program.files()) {
    for (const auto* type : file->all<ast::ClassDef>()) {
      Facts& facts = facts_[type] = {.type = type, .file = file.get()};
      facts.lineage = {&facts};
    }
  }
  add_stores();
}

void Classes::add_stores() {
  const Files& files = program_.files();
  std::vector<std::vector<const ast::Attribute*>> outside(files.size());
  support::parallel_for(files.size(), [&](std::size_t place) {
    for (const ast::Attribute* store : files[place]->stores()) {
      if (const ast::Parameter* self = as_self(program_, *store->value)) {
        facts_.at(class_of(self->parent)).stores.push_back({hash_of_name(store->attr), store});
      } else {
        outside[place].push_back(store);
      }
    }
  });
  for (const ast::Attribute* store : std::views::join(outside)) {
    outside_stores_[store->attr].push_back(store);
  }
}

void Classes::link() {
  std::vector<Facts*> all;
  std::vector<const ast::Expr*> bases;
  for (const auto& file : program_.files()) {
    for (const auto* type : file->all<ast::ClassDef>()) {
      all.push_back(&facts_.at(type));
      bases.insert(bases.end(), type->bases.begin(), type->bases.end());
    }
  }
  program_.infer(bases);
  for (Facts* derived : all) {
    link(*derived);
    for (const Facts* base : derived->lineage | std::views::drop(1)) {
      facts_.at(base->type).descendants.push_back(derived->type);
    }
  }
}

void Classes::link(Facts& own) {
  // Marked first, so that a class that seems to inherit from itself ends the search.
  if (std::exchange(own.is_linked, true)) return;
  for (const ast::Expr* base : own.type->bases) {
    const Value value = program_.value(*base);
    if (value.may_be(Trait::unknown)) own.traits = own.traits | Trait::unknown;
    for (const Referent& referent : value.referents()) {
      if (referent.tag == Referent::Tag::external) {
        own.traits = own.traits | traits_of_external_base(referent.name);
      } else if (referent.tag == Referent::Tag::type && referent.node != own.type) {
        Facts& inherited = facts_.at(referent.node);
        link(inherited);
        own.traits = own.traits | inherited.traits;
        std::ranges::copy_if(inherited.lineage, std::back_inserter(own.lineage), [&](auto* next) {
          return own.lineage.size() < kMaxLineage &&
                 std::ranges::find(own.lineage, next) == own.lineage.end();
        });
      }
    }
  }
}

Trait Classes::traits(const ast::ClassDef& type) const {
  return facts_.at(&type).traits;
}

const std::vector<const ast::ClassDef*>& Classes::descendants(const ast::ClassDef& type) const {
  return facts_.at(&type).descendants;
}

ast::Nodes<ast::ClassDef> Classes::few_descendants(const Facts& facts) {
  if (facts.descendants.size() > kMaxDescendantsSearched) return {};
  return facts.descendants;
}

bool Classes::related(const ast::ClassDef& one, const ast::ClassDef& other) const {
  return std::ranges::count(facts_.at(&one).lineage, &other, &Facts::type) > 0 ||
         std::ranges::count(facts_.at(&other).lineage, &one, &Facts::type) > 0;
}

std::vector<const ast::Node*> Classes::members(const ast::ClassDef& type, std::string_view name,
                                               std::size_t skip) const {
  std::vector<const ast::Node*> sites;
  const auto add = [&](const Facts& owner) {
    for (const Binding& binding : owner.file->scopes().in(*owner.type, name)) {
      sites.push_back(binding.site);
    }
  };
  const Facts& own = facts_.at(&type);
  for (const Facts* owner : own.lineage | std::views::drop(skip)) {
    if (sites.empty()) add(*owner);
  }
  // A base class may call a method that only its subclasses fill in.
  if (skip == 0 && name != "__init__") {
    for (const auto* owner : few_descendants(own)) add(facts_.at(owner));
  }
  return sites;
}

std::vector<const ast::Attribute*> Classes::stores(const ast::ClassDef& type,
                                                   std::string_view name) const {
  std::vector<const ast::Attribute*> found;
  const std::uint32_t hash = hash_of_name(name);
  const auto add = [&](const Facts& owner) {
    for (const Store& store : owner.stores) {
      if (store.name_hash == hash && store.attribute->attr == name)
        found.push_back(store.attribute);
    }
  };
  const Facts& own = facts_.at(&type);
  for (const Facts* owner : own.lineage) add(*owner);
  for (const auto* owner : few_descendants(own)) add(facts_.at(owner));
  return found;
}

ast::Nodes<ast::Attribute> Classes::stores_from_outside(std::string_view name) const {
  const auto found = outside_stores_.find(name);
  if (found == outside_stores_.end()) return {};
  return found->second;
}

}  // namespace tpuport::program
