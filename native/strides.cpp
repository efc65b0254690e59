// Notes on each XLA tensor the strides that it would have on a GPU.
//
// XLA calls every tensor contiguous. But the strides decide whether `reshape` and `contiguous` give
// a copy or the same memory, and so whether a later write changes the original. Where a result
// might not be contiguous, its operator is called once more, on tensors without values.

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/TensorGeometry.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <mutex>
#include <string_view>

#include "kernels.hpp"
#include "python.hpp"

namespace {

using at::functionalization::impl::isFunctionalTensor;
using c10::DispatchKey;
using c10::IValue;
using c10::Stack;
using Values = c10::ArrayRef<IValue>;

constexpr std::size_t kMostRemembered = 1024;  // for one operator

struct Layout : c10::BackendMeta {
  c10::DimVector sizes, strides;
};

/// One for each result, which is null if that is contiguous.
using Layouts = std::vector<c10::intrusive_ptr<Layout>>;

c10::intrusive_ptr<Layout> layout_with(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  if (strides.size() != sizes.size() || at::geometry_is_contiguous(sizes, strides)) return nullptr;
  auto layout = c10::make_intrusive<Layout>();
  layout->sizes = sizes;
  layout->strides = strides;
  return layout;
}

const Layout* layout_of(const at::Tensor& x) {
  const auto* layout = dynamic_cast<Layout*>(x.unsafeGetTensorImpl()->get_backend_meta());
  return layout != nullptr && x.sizes() == layout->sizes ? layout : nullptr;  // It may be resized.
}

void set_layout(const at::Tensor& x, c10::intrusive_ptr<Layout> layout) {
  auto* tensor = x.unsafeGetTensorImpl();
  if (x.is_xla() && (layout || tensor->get_backend_meta() != nullptr))
    tensor->set_backend_meta(std::move(layout));
}

/// Empty if it is contiguous.
c10::IntArrayRef strides_on_gpu(const at::Tensor& x) {
  if (!x.is_xla()) return x.strides();
  const Layout* layout = layout_of(x);
  return layout != nullptr ? c10::IntArrayRef(layout->strides) : c10::IntArrayRef();
}

void for_each_leaf(Values values, c10::function_ref<void(const IValue&)> visit) {
  for (const IValue& value : values) {
    if (value.isList())
      for_each_leaf(value.toListRef(), visit);
    else
      visit(value);
  }
}

bool is_tensor(const IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

bool has_layout(Values values) {
  bool found = false;
  for_each_leaf(values, [&](const IValue& value) {
    found = found || (is_tensor(value) && layout_of(value.toTensor()) != nullptr);
  });
  return found;
}

/// All that the layout of a result can depend on.
std::string key_of(Values arguments) {
  std::string key;
  const auto add = [&](char kind, c10::IntArrayRef numbers) {
    key += kind;
    key += static_cast<char>(numbers.size());
    key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
  };
  for (const IValue& argument : arguments) {
    key += ',';
    for_each_leaf(argument, [&](const IValue& value) {
      if (is_tensor(value)) {
        add(static_cast<char>(value.toTensor().scalar_type()), value.toTensor().sizes());
        add('s', strides_on_gpu(value.toTensor()));
      } else if (value.isInt() || value.isBool()) {
        add('i', value.isInt() ? value.toInt() : static_cast<int64_t>(value.toBool()));
      } else if (value.isString()) {
        key += value.toStringRef();
      } else {  // A rate or a factor that changes in every step must not count.
        key += value.isDouble() && value.toDouble() == 0 ? '0' : value.isNone() ? 'n' : 'x';
      }
    });
  }
  return key;
}

/// `is_tidy` leaves only two orders: contiguous, and channels last.
IValue without_values(const IValue& value, bool is_tidy) {
  if (value.isDevice()) return c10::Device(c10::kMeta);
  if (value.isList()) {
    auto list = value.toList().copy();
    for (std::size_t i = 0; i < list.size(); ++i) list.set(i, without_values(list.get(i), is_tidy));
    return list;
  }
  if (!is_tensor(value)) return value;
  const at::Tensor& x = value.toTensor();
  const auto strides = strides_on_gpu(x);
  if (strides.empty()) return at::Tensor(at::detail::empty_meta(x.sizes(), x.scalar_type()));
  const at::Tensor twin = at::detail::empty_strided_meta(x.sizes(), strides, x.scalar_type());
  if (!is_tidy) return twin;
  return at::Tensor(
      at::detail::empty_meta(x.sizes(), x.scalar_type(), twin.suggest_memory_format()));
}

bool is_named(const c10::OperatorHandle& op, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return op.schema().name().find(part) != std::string::npos;
  });
}

/// Inside, no mode sees a call, and torch's warnings are dropped.
class Unobserved {
 public:
  Unobserved() { Modes::set_disabled_state(at::impl::ALL_DISABLED); }
  ~Unobserved() { Modes::set_disabled_state(state_); }

 private:
  using Modes = at::impl::PythonTorchFunctionTLS;
  at::impl::TorchFunctionDisabledState state_ = Modes::get_disabled_state();
  kernels::Silence silence_;
  c10::impl::ForceDispatchKeyGuard keys_{c10::DispatchKeySet(DispatchKey::BackendSelect),
                                         c10::autograd_dispatch_keyset_with_ADInplaceOrView};
};

/// Not, say, a KeyboardInterrupt that arrived while a kernel in Python ran.
bool is_failure(const std::exception& error) {
  const std::string_view text = error.what();
  return text.rfind("KeyboardInterrupt", 0) != 0 && text.rfind("SystemExit", 0) != 0;
}

/// None if the operator needs values, or if the arguments are wrong, which the real call reports.
Layouts work_out(const c10::OperatorHandle& op, Values arguments) {
  const Unobserved unobserved;
  Layouts layouts;
  try {
    // Without values, torch puts these together from parts that would keep any order.
    const bool is_tidy = is_named(op, {"batch_norm", "instance_norm"});
    if (is_named(op, {"one_hot", "::normal", "ldexp"})) return Layouts(1);
    Stack stack;
    for (const IValue& argument : arguments) stack.push_back(without_values(argument, is_tidy));
    if (is_named(op, {"::scaled_dot_product_attention"})) {  // The fused kernels follow the query.
      const at::Tensor& query = stack.front().toTensor();
      if (query.stride(-1) != 1) return Layouts(1);  // which they refuse
      return {layout_with(query.sizes(), at::infer_dense_strides(query.sizes(), query.strides()))};
    }
    op.redispatchBoxed(c10::DispatchKeySet(DispatchKey::Meta), &stack);
    for_each_leaf(stack, [&](const IValue& value) {
      if (is_tensor(value))
        layouts.push_back(layout_with(value.toTensor().sizes(), value.toTensor().strides()));
    });
  } catch (const std::exception& error) {
    if (!is_failure(error)) throw;
  }
  return layouts;
}

/// Whether contiguous inputs can give other results. A composite's parts answer for it.
bool chooses_layout(const c10::OperatorHandle& op) {
  const auto& schema = op.schema();
  const bool is_view = schema.arguments().front().alias_info() != nullptr;
  return !op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         (is_view || schema.argumentIndexWithName("memory_format") ||
          is_named(op, {"strided", "linalg", "fft", "cholesky", "solve"}));
}

class Follower : public c10::OperatorKernel {
 public:
  Follower(const c10::OperatorHandle& op, DispatchKey key)
      : original_(op.getComputedKernelForDispatchKey(key)), chooses_(chooses_layout(op)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    // A weight's gradient gets the weight's layout, whatever the backward pass has made of it.
    if (kernels::is_in_backward()) return original_.callBoxed(op, keys, stack);
    const Stack arguments = torch::jit::last(*stack, op.schema().arguments().size()).vec();
    std::optional<Layouts> layouts;
    if (chooses_ || has_layout(arguments)) layouts = find(op, arguments);  // before `t_` acts
    original_.callBoxed(op, keys, stack);
    const Values results = torch::jit::last(*stack, op.schema().returns().size());
    // Inside a composite, `contiguous` does nothing on XLA.
    if (!layouts && has_layout(results)) layouts = find(op, arguments);
    if (!layouts || layouts->empty()) return;
    // On XLA, `contiguous` returns its argument.
    const bool is_returned = !op.schema().is_mutable() && results[0].isSameIdentity(arguments[0]);
    std::size_t i = 0;
    for_each_leaf(results, [&](const IValue& value) {
      if (is_tensor(value) && isFunctionalTensor(value.toTensor()) && !is_returned)
        set_layout(value.toTensor(), i < layouts->size() ? (*layouts)[i] : nullptr);
      i += is_tensor(value) ? 1U : 0U;
    });
  }

 private:
  Layouts find(const c10::OperatorHandle& op, Values arguments) {
    std::string key;
    try {
      key = key_of(arguments);
    } catch (const c10::Error&) {  // A sparse or nested tensor has no strides.
      return {};
    }
    std::unique_lock lock(mutex_);
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    lock.unlock();  // The call may need the GIL.
    const Layouts layouts = work_out(op, arguments);
    lock.lock();
    if (known_.size() == kMostRemembered) known_.clear();
    return known_[key] = layouts;
  }

  c10::SafeKernelFunction original_;
  bool chooses_;
  std::mutex mutex_;
  std::unordered_map<std::string, Layouts> known_;
};

bool gives_tensors(const c10::OperatorHandle& op) {
  const auto& schema = op.schema();
  if (schema.arguments().empty() || schema.returns().empty()) return false;
  if (schema.is_mutable() && !op.hasTag(at::Tag::inplace_view)) return false;
  const c10::TypePtr& type = schema.returns().front().type();
  return *type == *c10::TensorType::get() || *type == *c10::ListType::ofTensors();
}

void follow(const c10::OperatorHandle& op, DispatchKey key) {
  kernels::replace(op, key, std::make_unique<Follower>(op, key));
}

}  // namespace

/// Around the kernels that are there now.
FOR_PYTHON follow_strides() {
  return python::guarded([] {
    auto& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
      const auto op = name.getNamespace() == "aten" ? dispatcher.findSchema(name) : std::nullopt;
      if (!op || !gives_tensors(*op)) continue;
      // Python calls `zeros_like` and its kin below autograd.
      const bool is_like = name.name.find("_like") != std::string::npos;
      follow(*op, is_like ? DispatchKey::Functionalize : DispatchKey::AutogradXLA);
    }
    // These get no XLA tensor when they upload or create one.
    for (const auto& [name, overload] :
         {std::pair("aten::_to_copy", ""), std::pair("aten::empty_strided", ""),
          std::pair("aten::empty", "memory_format")}) {
      follow(dispatcher.findSchemaOrThrow(name, overload), DispatchKey::XLA);
    }
    return python::none();
  });
}

/// A tuple, or None if the tensor would be contiguous.
FOR_PYTHON strides_of(PyObject* tensor) {
  return python::guarded([&] {
    const Layout* layout = layout_of(python::tensor_in(tensor));
    if (layout == nullptr) return python::none();
    const auto count = static_cast<ssize_t>(layout->sizes.size());
    PyObject* tuple = PyTuple_New(count);
    for (ssize_t i = 0; i < count; ++i)
      PyTuple_SetItem(tuple, i, PyLong_FromLong(layout->strides[static_cast<std::size_t>(i)]));
    return tuple;
  });
}

FOR_PYTHON set_strides(PyObject* tensor, PyObject* tuple) {
  return python::guarded([&] {
    c10::DimVector strides;
    for (ssize_t i = 0; i < PyTuple_Size(tuple); ++i)
      strides.push_back(PyLong_AsLong(PyTuple_GetItem(tuple, i)));
    const at::Tensor& x = python::tensor_in(tensor);
    set_layout(x, layout_with(x.sizes(), strides));
    return python::none();
  });
}
