#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "program/cuda_conditions.hpp"
#include "program/imports.hpp"
#include "program/jax_files.hpp"

namespace tpuport::program {

class Program;

/// `"cpu"`, or `torch.device("cpu")`.
bool names_the_host(const Program& program, const ast::Expr& device);

/// `x.dtype`, whatever `x` is. This spares the inference of `x` in a `.to(...)` that only casts.
bool reads_dtype(const ast::Expr& destination);

/// Which expressions are devices, and what the program's tests for CUDA mean.
class Devices {
 public:
  explicit Devices(const Program& program);

  /// Every expression that is used as a device: `x.to(HERE)`, `device=HERE`, `torch.device(HERE)`.
  [[nodiscard]] const std::vector<const ast::Expr*>& destinations() const { return destinations_; }
  /// The spellings of "cuda" that name a device, as opposed to a back end or a word.
  [[nodiscard]] const std::vector<const ast::Expr*>& cuda_names() const { return cuda_names_; }
  /// The `add_argument` calls whose value is used as a device.
  [[nodiscard]] const std::vector<const ast::Call*>& flags() const { return flags_; }
  /// The reads of a configuration whose value is used as a device.
  [[nodiscard]] const std::vector<const ast::Expr*>& settings() const { return settings_; }
  [[nodiscard]] const std::vector<CudaTest>& tests() const { return tests_; }
  [[nodiscard]] const JaxFiles& jax_files() const { return jax_files_; }

  [[nodiscard]] bool is_device(const ast::Expr& expression) const;
  /// Whether a test that asks for NVIDIA hardware itself keeps XLA from reaching `node`.
  [[nodiscard]] bool only_runs_on_cuda(const ast::Node& node) const;
  /// Whether the file is part of a program that puts work on an accelerator.
  [[nodiscard]] bool uses_accelerator(const File& file) const { return files_.contains(&file); }

  /// Whether the file, or one that it imports, does so itself.
  [[nodiscard]] bool leads_to_accelerator(const File& file) const {
    return leading_files_.contains(&file);
  }

 private:
  void find_destinations();
  void trace_origins();
  /// Adds the names that no destination leads to, but whose context or label shows to be devices.
  void add_untraced_names(const std::unordered_set<std::string>& labels);
  template <class T>
  void add_origin(std::vector<const T*>& list, const ast::Node* origin);
  void find_files();
  [[nodiscard]] const ast::Node* variable_of(const ast::Expr& expression) const;

  const Program& program_;
  std::vector<const ast::Expr*> destinations_;
  std::vector<const ast::Expr*> cuda_names_;
  std::vector<const ast::Call*> flags_;
  std::vector<const ast::Expr*> settings_;
  /// The nodes of those three lists, and the first binding of each variable that is a destination.
  std::unordered_set<const ast::Node*> origins_;
  std::vector<CudaTest> tests_;
  std::unordered_set<const ast::Node*> cuda_only_;
  JaxFiles jax_files_;
  FileSet leading_files_;
  FileSet files_;
};

}  // namespace tpuport::program
