// Autograd detaches each gradient as it stores it. On XLA that makes a view, with a second tensor
// behind it, and takes longer than all else that a replayed backward pass does for a weight.

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "kernels.hpp"
#include "python.hpp"

namespace {

/// The copy shares the tensor's memory and its version, and is no view.
at::Tensor shallow_copy(const at::Tensor& x) {
  auto* tensor = x.unsafeGetTensorImpl();
  return at::Tensor(tensor->shallow_copy_and_detach(tensor->version_counter(), false));
}

class Detach : public c10::OperatorKernel {
 public:
  explicit Detach(c10::SafeKernelFunction original) : original_(std::move(original)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    const at::Tensor& x = stack->back().toTensor();
    if (!kernels::is_in_backward() || !at::functionalization::impl::isFunctionalTensor(x))
      return original_.callBoxed(op, keys, stack);
    stack->back() = shallow_copy(x);
  }

 private:
  c10::SafeKernelFunction original_;
};

}  // namespace

/// For what a backward pass will read.
FOR_PYTHON detached(PyObject* tensor) {
  return python::guarded([&] { return THPVariable_Wrap(shallow_copy(python::tensor_in(tensor))); });
}

FOR_PYTHON detach_gradients_quickly() {
  return python::guarded([] {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::detach", "");
    const auto key = c10::DispatchKey::AutogradXLA;
    kernels::replace(op, key, std::make_unique<Detach>(op.getComputedKernelForDispatchKey(key)));
    return python::none();
  });
}
