#include "program/file.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/files.hpp"

namespace tpuport::program {
namespace {

using ast::as;

constexpr std::array kMentionedKinds = {ast::Kind::Attribute, ast::Kind::Keyword, ast::Kind::Alias,
                                        ast::Kind::FunctionDef};

/// A kernel starts in its notebook's folder. That also stands for a folder such as Colab's
/// /content.
std::filesystem::path path_of(const std::filesystem::path& stored_at,
                              const std::optional<ast::Notebook>& notebook) {
  if (!notebook || !notebook->script() || notebook->script()->file.empty()) return stored_at;
  const std::filesystem::path file = notebook->script()->file;
  return support::absolute_path(stored_at.parent_path() /
                                (notebook->script()->is_relative() ? file : file.filename()));
}

}  // namespace

std::string_view mentioned_name(const ast::Node& node) {
  switch (node.kind) {
    case ast::Kind::Attribute:
      return as<ast::Attribute>(&node)->attr;
    case ast::Kind::Keyword:
      return as<ast::Keyword>(&node)->name;
    case ast::Kind::Alias:
      return last_name(as<ast::Alias>(&node)->name);
    case ast::Kind::FunctionDef:
      return as<ast::FunctionDef>(&node)->name;
    default:
      return {};
  }
}

std::uint32_t mention_hash(ast::Kind kind, std::string_view name) {
  return hash_of_name(name) + static_cast<std::uint32_t>(kind);
}

File::Parsed File::parse(std::filesystem::path path, std::string bytes, bool is_target) {
  auto source = ast::Source::decode(std::move(bytes));
  auto tree = source ? ast::Tree::parse(*std::move(source)) : std::unexpected(source.error());
  if (tree)
    return std::make_shared<File>(std::move(path), *std::move(tree), std::nullopt, is_target);
  const ast::Position at = tree.error().position;
  return std::unexpected(ParseError{tree.error().message, {0, at.line, at.column}});
}

File::Parsed File::parse(std::filesystem::path path, ast::Notebook program, bool is_target) {
  auto tree = ast::Tree::parse(program.source());
  if (tree)
    return std::make_shared<File>(std::move(path), *std::move(tree), std::move(program), is_target);
  return std::unexpected(ParseError{tree.error().message, program.position(tree.error().position)});
}

ast::CellPosition File::position(std::uint32_t offset) const {
  if (notebook_) return notebook_->position(offset);
  const ast::Position at = source().position(offset);
  return {.cell = 0, .line = at.line, .column = at.column};
}

std::string File::bytes() const {
  return notebook_ ? ast::Notebook::save(std::array{&*notebook_})
                   : source().encode(source().text());
}

File::Parsed File::edited(std::vector<ast::Replacement> replacements) const {
  if (notebook_) return parse(stored_at_, notebook_->edited(std::move(replacements)), is_target_);
  std::string text;
  std::uint32_t copied = 0;
  for (const ast::Replacement& replacement : replacements) {
    text.append(source().text({copied, replacement.range.begin})).append(replacement.text);
    copied = replacement.range.end;
  }
  text.append(source().text().substr(copied));
  return parse(path_, source().encode(text), is_target_);
}

File::File(std::filesystem::path stored_at, ast::Tree tree, std::optional<ast::Notebook> notebook,
           bool is_target)
    : stored_at_(std::move(stored_at)),
      path_(path_of(stored_at_, notebook)),
      display_path_(support::display_path(stored_at_)),
      tree_(std::move(tree)),
      notebook_(std::move(notebook)),
      is_target_(is_target),
      scopes_(tree_) {
  group_by_kind();
  list_notable_nodes();
}

void File::group_by_kind() {
  const auto kind_of = [](const ast::Node* node) { return static_cast<std::size_t>(node->kind); };
  for (const ast::Node* node : tree_.nodes()) ++kind_starts_.at(kind_of(node) + 1);
  std::partial_sum(kind_starts_.begin(), kind_starts_.end(), kind_starts_.begin());
  auto next = kind_starts_;
  by_kind_.resize(tree_.nodes().size());
  for (const ast::Node* node : tree_.nodes()) by_kind_[next.at(kind_of(node))++] = node->index;
}

void File::list_notable_nodes() {
  std::size_t count = 0;
  for (const ast::Kind kind : kMentionedKinds) count += of_kind(kind, module()).size();
  mentions_.reserve(count);
  for (const ast::Kind kind : kMentionedKinds) {
    for (const std::uint32_t index : of_kind(kind, module())) {
      mentions_.push_back({mention_hash(kind, mentioned_name(*tree_.nodes()[index])), index});
    }
  }
  for (const auto* attribute : all<ast::Attribute>()) {
    if (attribute->context == ast::Context::Store) stores_.push_back(attribute);
  }
  for (const auto* text : all<ast::Constant>()) {
    if (text->literal == ast::Literal::Str &&
        (text->value.starts_with("cuda") || text->value.starts_with("torch.cuda."))) {
      cuda_strings_.push_back(text);
    }
  }
}

std::vector<const ast::Node*> File::find(ast::Kind kind, const ast::Node& root,
                                         std::string_view name) const {
  const auto inside = of_kind(kind, root);
  auto first = mentions_.begin() + (inside.begin() - of_kind(kind, module()).begin());
  for (const ast::Kind earlier : kMentionedKinds) {
    if (earlier == kind) break;
    first += std::ssize(of_kind(earlier, module()));
  }
  const std::uint32_t hash = mention_hash(kind, name);
  std::vector<const ast::Node*> found;
  for (const Mention& mention : std::span(first, inside.size())) {
    if (mention.hash != hash) continue;
    const ast::Node* node = tree_.nodes()[mention.index];
    if (mentioned_name(*node) == name) found.push_back(node);
  }
  return found;
}

std::span<const std::uint32_t> File::of_kind(ast::Kind kind, const ast::Node& root) const {
  const auto slot = static_cast<std::size_t>(kind);
  const std::span indices(by_kind_.begin() + kind_starts_.at(slot),
                          by_kind_.begin() + kind_starts_.at(slot + 1));
  if (&root == module_) return indices;
  const std::size_t end = root.index + tree_.subtree(root).size();
  const auto first = std::ranges::lower_bound(indices, root.index);
  return {first, std::lower_bound(first, indices.end(), end)};
}

}  // namespace tpuport::program
