// Adds a computation with hundreds of operands and results to a graph.
//
// torch_xla's own way makes each result a tensor for Python, which costs several times what the
// graph needs. Here a result can go straight into the tensor that it updates, or stay a bare value.

#include <ATen/FunctionalTensorWrapper.h>

#include <algorithm>

#include "python.hpp"
#include "torch_xla.hpp"

namespace {

namespace functional = at::functionalization::impl;
using torch_xla::Value;

constexpr const char* kCapsule = "anydevice value";

/// As long as the capsule lives, a barrier computes the value, as it would a tensor's.
PyObject* capsule_of(Value value) {
  return PyCapsule_New(value.release(), kCapsule, [](PyObject* capsule) {
    Value::reclaim(static_cast<Value::element_type*>(PyCapsule_GetPointer(capsule, kCapsule)));
  });
}

Value value_in(PyObject* object) {
  if (PyCapsule_IsValid(object, kCapsule) == 0)
    return torch_xla::value_of(python::tensor_in(object));
  return Value::reclaim_copy(
      static_cast<Value::element_type*>(PyCapsule_GetPointer(object, kCapsule)));
}

torch_xla::Computation computation_in(PyObject* object) {
  struct Instance : PyObject {  // pybind11's
    void* value;
    torch_xla::Computation holder;
  };
  const auto* instance = static_cast<Instance*>(object);
  TORCH_CHECK(instance->holder.get() == instance->value, "a computation was expected");
  return instance->holder;
}

/// Whether nothing but this tensor can see its value change. It then no longer counts as a view.
bool make_private(at::FunctionalTensorWrapper& wrapper) {
  if (wrapper.storage().use_count() != 1) return false;
  auto* storage = static_cast<at::functionalization::FunctionalStorageImpl*>(
      wrapper.storage().unsafeGetStorageImpl());
  if (!wrapper.isBaseTensor() || !storage->base().is_same(wrapper.value()))
    wrapper._unsafe_reset_storage();
  return wrapper.value().use_count() == 2;  // the wrapper's, and its storage's
}

/// As an operation in place ends on XLA, so views see it and the old buffer is reused.
class Writer {
 public:
  void write(const at::Tensor& target, Value result) {
    TORCH_CHECK(functional::isFunctionalTensor(target), "an XLA tensor was expected");
    auto& wrapper = *functional::unsafeGetFunctionalWrapper(target);
    wrapper.sync_();
    if (make_private(wrapper)) {
      if (!spare_.defined()) spare_ = torch_xla::tensor_of(result, true);
      torch_xla::set_value(spare_, result);
      torch_xla::note_replacement(wrapper.value(), spare_);
      torch_xla::set_value(wrapper.value(), std::move(result));
      return;
    }
    const at::Tensor bare = torch_xla::tensor_of(std::move(result), true);
    torch_xla::note_replacement(wrapper.value(), bare);
    wrapper.replace_(bare);
    wrapper.commit_update();
    wrapper.sync_();
  }

 private:
  at::Tensor spare_;
};

/// The wrapper's own copy. To ask the value inside takes much longer.
struct Sizes : c10::TensorImpl {
  static c10::IntArrayRef of(const at::Tensor& x) {
    return (x.unsafeGetTensorImpl()->*(&Sizes::sizes_and_strides_)).sizes_arrayref();
  }
};

std::vector<const void*> storages_of(PyObject* tensors) {
  std::vector<const void*> storages;
  for (PyObject* item : python::items_of(tensors))
    storages.push_back(python::tensor_in(item).storage().unsafeGetStorageImpl());
  return storages;
}

}  // namespace

FOR_PYTHON find_computations() {
  return python::boolean(torch_xla::find_functions());
}

/// The first results are written to the targets. Of the rest, which are returned, the last `hidden`
/// can only be operands of another computation.
FOR_PYTHON compute(const char* name, PyObject* computation, PyObject* operands, PyObject* targets,
                   int hidden) {
  return python::guarded([&] {
    std::vector<Value> values;
    for (PyObject* item : python::items_of(operands)) values.push_back(value_in(item));
    values = torch_xla::call(name, values, computation_in(computation));
    const auto written = python::items_of(targets);
    TORCH_CHECK(written.size() <= values.size(), "there are more targets than results");
    auto next = values.begin();
    Writer writer;
    for (PyObject* item : written) writer.write(python::tensor_in(item), std::move(*next++));
    const ssize_t count = values.end() - next;
    PyObject* results = PyList_New(count);
    for (ssize_t i = 0; i < count; ++i, ++next) {
      PyList_SetItem(results, i,
                     i < count - hidden
                         ? THPVariable_Wrap(torch_xla::tensor_of(std::move(*next), false))
                         : capsule_of(std::move(*next)));
    }
    return results;
  });
}

FOR_PYTHON write_values(PyObject* targets, PyObject* sources) {
  return python::guarded([&] {
    const auto written = python::items_of(targets), read = python::items_of(sources);
    Writer writer;
    for (std::size_t i = 0; i < written.size(); ++i)
      writer.write(python::tensor_in(written[i]), value_in(read.at(i)));
    return python::none();
  });
}

/// Bytes that stand for the shapes, or None unless all are plain float32 tensors on XLA. A subclass
/// may change what an operation does.
FOR_PYTHON shapes_of(PyObject* tensors) {
  return python::guarded([&] {
    std::vector<std::int64_t> numbers;
    for (PyObject* item : python::items_of(tensors)) {
      if (item->type != THPVariableClass && item->type != ParameterClass) return python::none();
      const at::Tensor& x = python::tensor_in(item);
      if (!functional::isFunctionalTensor(x) || !x.is_xla() || x.scalar_type() != at::kFloat)
        return python::none();
      const auto sizes = Sizes::of(x);
      numbers.push_back(static_cast<std::int64_t>(sizes.size()));
      numbers.insert(numbers.end(), sizes.begin(), sizes.end());
    }
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(numbers.data()),
                                     static_cast<ssize_t>(numbers.size() * sizeof(std::int64_t)));
  });
}

/// Whether all are float32 numbers on the host, and equal, as an optimizer's counters of steps are.
FOR_PYTHON are_one_count(PyObject* tensors) {
  return python::guarded([&] {
    std::optional<float> first;
    for (PyObject* item : python::items_of(tensors)) {
      if (item->type != THPVariableClass) return python::boolean(false);
      const at::Tensor& x = python::tensor_in(item);
      if (!x.is_cpu() || x.dim() != 0 || x.scalar_type() != at::kFloat)
        return python::boolean(false);
      if (!first) first = *x.const_data_ptr<float>();
      if (*first != *x.const_data_ptr<float>()) return python::boolean(false);
    }
    return python::boolean(true);
  });
}

FOR_PYTHON set_counts(PyObject* tensors, float count) {
  return python::guarded([&] {
    for (PyObject* item : python::items_of(tensors)) {
      const at::Tensor& x = python::tensor_in(item);
      *x.mutable_data_ptr<float>() = count;
      x.unsafeGetTensorImpl()->bump_version();
    }
    return python::none();
  });
}

/// One after another, a later operation would see what an earlier one wrote.
FOR_PYTHON shares_memory(PyObject* written, PyObject* read) {
  return python::guarded([&] {
    auto targets = storages_of(written);
    std::sort(targets.begin(), targets.end());
    const auto sources = storages_of(read);
    const auto is_target = [&](const void* storage) {
      return std::binary_search(targets.begin(), targets.end(), storage);
    };
    return python::boolean(std::adjacent_find(targets.begin(), targets.end()) != targets.end() ||
                           std::any_of(sources.begin(), sources.end(), is_target));
  });
}
