// Replacing kernels in torch's dispatcher.

#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace torch::autograd {
int get_current_graph_task_id();
}

namespace kernels {

/// Not in what a backward pass recomputes, or records for a second derivative.
inline bool is_in_backward() {
  return !c10::GradMode::is_enabled() && torch::autograd::get_current_graph_task_id() != -1;
}

/// While one exists, torch's warnings on this thread are dropped.
class Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

/// It is never destroyed, since tensors are still in use while the process exits.
inline torch::Library& library() {
  static auto& instance = *new torch::Library(torch::Library::IMPL, "aten", std::nullopt, "", 0);
  return instance;
}

template <typename Kernel>
void replace(const c10::OperatorHandle& op, c10::DispatchKey key, std::unique_ptr<Kernel> kernel) {
  const Silence silence;
  library().impl(c10::toString(op.operator_name()).c_str(),
                 torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel))));
}

}  // namespace kernels
