#include <unordered_map>
#include <unordered_set>

#include "project/manifests.hpp"
#include "python/tree.hpp"
#include "support/text.hpp"

namespace tpuport::project {
namespace {

using namespace python;

/// Reads the literals that reach setup()'s keywords, directly or through top-level variables.
class SetupReader {
 public:
  explicit SetupReader(const Tree& tree) : tree_(tree) {
    for (const Stmt* statement : tree.module().body) {
      const auto* assign = as<Assign>(statement);
      if (const Name* name = assign != nullptr ? as<Name>(assign->targets[0]) : nullptr) {
        variables_[name->id] = assign->value;
      }
    }
  }

  Requirements read() {
    for (const Node* node : tree_.nodes()) {
      const auto* keyword = as<Keyword>(node);
      if (keyword != nullptr &&
          support::is_one_of(keyword->name, {"install_requires", "extras_require"})) {
        collect(keyword->value);
      }
    }
    return std::move(list_);
  }

 private:
  void collect(const Expr* first) {
    std::vector<std::pair<const Expr*, std::string_view>> pending = {{first, ""}};
    std::unordered_set<const Expr*> seen;
    for (std::size_t i = 0; i < pending.size(); ++i) {
      const auto [value, group] = pending[i];
      if (!seen.insert(value).second) continue;
      if (const auto* text = as<Constant>(value)) {
        add_lines(*text, group);
      } else if (const auto* name = as<Name>(value);
                 name != nullptr && variables_.contains(name->id)) {
        pending.emplace_back(variables_.at(name->id), group);
      } else if (const auto* sum = as<BinOp>(value);
                 sum != nullptr && sum->op == BinaryOperator::Add) {
        pending.insert(pending.end(), {{sum->left, group}, {sum->right, group}});
      } else if (const auto* extras = as<Dict>(value)) {
        for (std::size_t k = 0; k < extras->keys.size(); ++k) {
          const auto* key = as<Constant>(extras->keys[k]);
          pending.emplace_back(extras->values[k], key != nullptr ? key->value : "extra");
        }
      } else if (is<List>(value) || is<Tuple>(value)) {
        for (const Expr* element : static_cast<const SequenceExpr*>(value)->elements) {
          pending.emplace_back(element, group);
        }
      } else {
        const std::string_view code = tree_.source().text(value->range);
        add_requirement(list_, skipped_entry(code.substr(0, code.find('\n')), kComputed),
                        tree_.source().position(value->range.begin).line, group);
      }
    }
  }

  void add_lines(const Constant& text, std::string_view group) {
    std::uint32_t line = tree_.source().position(text.range.begin).line;
    for (const std::string_view one : support::split_lines(text.value)) {
      for (const Requirement& entry : requirements_in_pip_line(one, line))
        add_requirement(list_, entry, line, group);
      ++line;
    }
  }

  const Tree& tree_;
  std::unordered_map<std::string_view, const Expr*> variables_;
  Requirements list_;
};

}  // namespace

Requirements requirements_in_setup_py(std::string bytes) {
  // A file that does not parse is reported where Python is read.
  auto source = Source::decode(std::move(bytes));
  if (!source) return {};
  const auto tree = Tree::parse(std::move(*source));
  return tree ? SetupReader(*tree).read() : Requirements();
}

}  // namespace tpuport::project
