#pragma once

#include <array>
#include <cstdint>
#include <expected>
#include <filesystem>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "program/scopes.hpp"
#include "python/notebook.hpp"
#include "python/tree.hpp"

namespace tpuport::program {

/// A place where an identifier is written as an attribute, a keyword, an import or a definition.
struct Mention {
  /// See `mention_hash`.
  std::uint32_t hash = 0;
  /// The node's.
  std::uint32_t index = 0;
};

std::uint32_t mention_hash(ast::Kind kind, std::string_view name);

/// The identifier by which `node` can be looked up in the program; empty if there is none.
std::string_view mentioned_name(const ast::Node& node);

struct ParseError {
  std::string message;
  /// The cell is 0 outside notebooks.
  ast::CellPosition position;
};

/// A parsed file with its scopes, and its nodes by kind.
class File {
 public:
  using Parsed = std::expected<std::shared_ptr<const File>, ParseError>;

  /// Parses a script. `path` is absolute. A file that is not a target only informs the analysis of
  /// the others.
  static Parsed parse(std::filesystem::path path, std::string bytes, bool is_target);
  /// Parses one program of the notebook at `path`.
  static Parsed parse(std::filesystem::path path, ast::Notebook program, bool is_target);

  File(std::filesystem::path stored_at, ast::Tree tree, std::optional<ast::Notebook> notebook,
       bool is_target);
  File(const File&) = delete;
  File(File&&) = delete;
  File& operator=(const File&) = delete;
  File& operator=(File&&) = delete;
  ~File() = default;

  /// For a script that a notebook writes, where it goes.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// The file on disk that holds this code.
  [[nodiscard]] const std::filesystem::path& stored_at() const { return stored_at_; }
  /// As findings name it.
  [[nodiscard]] std::string display_path() const { return display_path_; }
  [[nodiscard]] bool is_target() const { return is_target_; }
  /// Whether a kernel runs it. A script in a notebook's cells has a `notebook()` too.
  [[nodiscard]] bool is_notebook() const { return notebook_ && !notebook_->script(); }
  [[nodiscard]] const std::optional<ast::Notebook>& notebook() const { return notebook_; }
  /// In a notebook, the line counts within its cell; elsewhere the cell is 0.
  [[nodiscard]] ast::CellPosition position(std::uint32_t offset) const;
  /// What `stored_at()` holds with this code in it.
  [[nodiscard]] std::string bytes() const;
  /// With these replacements, which are in order and apart.
  [[nodiscard]] Parsed edited(std::vector<ast::Replacement> replacements) const;
  [[nodiscard]] const ast::Tree& tree() const { return tree_; }
  [[nodiscard]] const ast::Source& source() const { return tree_.source(); }
  [[nodiscard]] const ast::Module& module() const { return *module_; }
  [[nodiscard]] const Scopes& scopes() const { return scopes_; }
  [[nodiscard]] const std::vector<Mention>& mentions() const { return mentions_; }
  /// Every attribute, keyword, import or function definition (by `T`) in `root` spelled `name`.
  template <class T>
  [[nodiscard]] std::vector<const T*> named(const ast::Node& root, std::string_view name) const {
    std::vector<const T*> found;
    for (const ast::Node* node : find(T::kKind, root, name)) found.push_back(ast::as<T>(node));
    return found;
  }
  /// Every attribute that is assigned to.
  [[nodiscard]] const std::vector<const ast::Attribute*>& stores() const { return stores_; }
  /// The string literals that begin like the name of a CUDA device or tensor type.
  [[nodiscard]] const std::vector<const ast::Constant*>& cuda_strings() const {
    return cuda_strings_;
  }
  [[nodiscard]] std::string_view text(const ast::Node& node) const {
    return source().text(node.range);
  }

  /// Every node of one kind that is or lies in `root`, in the order they are written.
  template <class T>
  [[nodiscard]] auto all(const ast::Node& root) const {
    return of_kind(T::kKind, root) |
           std::views::transform([nodes = tree_.nodes().data()](std::uint32_t index) {
             return static_cast<const T*>(nodes[index]);
           });
  }

  template <class T>
  [[nodiscard]] auto all() const {
    return all<T>(module());
  }

 private:
  static constexpr std::size_t kKinds = static_cast<std::size_t>(ast::Kind::TypeParam) + 1;

  [[nodiscard]] std::span<const std::uint32_t> of_kind(ast::Kind kind, const ast::Node& root) const;
  [[nodiscard]] std::vector<const ast::Node*> find(ast::Kind kind, const ast::Node& root,
                                                   std::string_view name) const;
  void group_by_kind();
  void list_notable_nodes();

  std::filesystem::path stored_at_;
  std::filesystem::path path_;
  std::string display_path_;
  ast::Tree tree_;
  const ast::Module* module_ = &tree_.module();
  std::optional<ast::Notebook> notebook_;
  bool is_target_;
  Scopes scopes_;
  /// The indices of the nodes.
  std::vector<std::uint32_t> by_kind_;
  std::array<std::uint32_t, kKinds + 1> kind_starts_{};
  /// By kind, then position.
  std::vector<Mention> mentions_;
  std::vector<const ast::Attribute*> stores_;
  std::vector<const ast::Constant*> cuda_strings_;
};

}  // namespace tpuport::program
