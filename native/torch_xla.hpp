// Functions of torch_xla 2.9 that it does not export. Their symbols spell out their parameters, so
// a build in which one differs is not used.

#pragma once

#include <link.h>
#include <torch/csrc/lazy/core/tensor.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace torch_xla {

/// A value in a graph or on the device, without what makes it a tensor for torch.
using Value = torch::lazy::LazyTensorPtr;
using Computation = std::shared_ptr<void>;

/// The library, if it has been imported.
std::optional<dl_phdr_info> loaded();

/// The functions below need this to have succeeded.
bool find_functions();

Value value_of(const at::Tensor& tensor);
/// `is_bare` leaves out the wrapper that gives it views and writes.
at::Tensor tensor_of(Value value, bool is_bare);
void set_value(const at::Tensor& bare, Value value);
/// The result takes over the buffer and the sharding of what it replaces.
void note_replacement(const at::Tensor& old, const at::Tensor& result);
std::vector<Value> call(const std::string& name, const std::vector<Value>& operands,
                        Computation computation);

}  // namespace torch_xla
