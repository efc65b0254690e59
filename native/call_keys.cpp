// Describes a call of torch for _replay/recorder.py, which does so for every call of every step.

#include <ATen/autocast_mode.h>

#include <cstring>

#include "python.hpp"

namespace {

/// Set once, by `call_describer`.
struct {
  PyObject* slot_name;
  PyObject* exact_types;
  PyObject* size_type;
} given;

/// A failed call has left its exception with Python.
PyObject* checked(PyObject* result) {
  if (result == nullptr) throw python::Raised();
  return result;
}

class Description {
 public:
  Description(PyObject* kinds, PyObject* take) : kinds_(kinds), take_(take) {}

  void add(PyObject* part) { PyList_Append(key_.get(), part); }
  void add_number(long number) { add(python::Owned(PyLong_FromLong(number)).get()); }

  /// False for a value of which nothing is known.
  bool describe(PyObject* value) {
    PyObject* type = value->type;
    if (type == THPVariableClass || type == ParameterClass) return describe_tensor(value);
    if (type == &PyLong_Type || PySet_Contains(given.exact_types, type) == 1) {
      add(value);
      return true;
    }
    add(type);  // As keys, 1, 1.0 and True would be the same.
    if (type == &PyBool_Type) {
      add(value);
      return true;
    }
    if (type == &PyFloat_Type) {  // By its bits, since -0.0 equals 0.0 and NaN equals nothing.
      const double number = PyFloat_AsDouble(value);
      long bits = 0;
      std::memcpy(&bits, &number, sizeof(bits));
      add_number(bits);
      return true;
    }
    if (type == &PySlice_Type) return describe_slice(value);
    const bool is_sequence = type == &PyTuple_Type || type == &PyList_Type;
    return (is_sequence || type == given.size_type) && describe_items(value);
  }

  bool describe_items(PyObject* sequence) {
    const ssize_t size = PySequence_Size(sequence);
    add_number(size);
    for (ssize_t i = 0; i < size; ++i)
      if (!describe(python::Owned(checked(PySequence_GetItem(sequence, i))).get())) return false;
    return true;
  }

  PyObject* result() const {
    return PyTuple_Pack(2, python::Owned(PyList_AsTuple(key_.get())).get(), operands_.get());
  }

 private:
  bool describe_tensor(PyObject* tensor) {
    const python::Owned attributes(checked(PyObject_GenericGetDict(tensor, nullptr)));
    python::Owned taken;
    PyObject* slot = PyDict_GetItem(attributes.get(), given.slot_name);
    if (slot == nullptr) {
      taken.reset(checked(PyObject_CallFunctionObjArgs(take_, tensor, nullptr)));
      slot = taken.get();
      if (slot == &_Py_NoneStruct) return false;
    }
    PyList_Append(operands_.get(), slot);
    add(checked(PyList_GetItem(kinds_, PyLong_AsLong(slot))));
    return true;
  }

  bool describe_slice(PyObject* slice) {
    const ssize_t count = PyList_Size(operands_.get());
    for (const char* name : {"start", "stop", "step"})
      if (!describe(python::Owned(checked(PyObject_GetAttrString(slice, name))).get()))
        return false;
    return PyList_Size(operands_.get()) == count;
  }

  PyObject* kinds_;
  PyObject* take_;
  python::Owned key_{PyList_New(0)};
  python::Owned operands_{PyList_New(0)};
};

long settings() {
  const bool casts = at::autocast::is_autocast_enabled(at::kXLA);
  const long cast = casts ? 1 + static_cast<long>(at::autocast::get_autocast_dtype(at::kXLA)) : 0;
  const auto usual = static_cast<long>(c10::get_default_dtype_as_scalartype());
  constexpr long kTypes = 256;
  return 2 * (cast * kTypes + usual) + (c10::GradMode::is_enabled() ? 1 : 0);
}

enum Parameter : std::uint8_t { kFunction, kArgs, kKwargs, kIsUnchecked, kKinds, kTake, kCount };

PyObject* describe_call(PyObject*, PyObject* const* arguments, ssize_t count) {
  return python::guarded([&] {
    TORCH_CHECK(count == kCount, "six arguments were expected");
    Description description(arguments[kKinds], arguments[kTake]);
    description.add_number(settings());
    description.add(arguments[kIsUnchecked]);
    description.add(arguments[kFunction]);
    if (!description.describe_items(arguments[kArgs])) return python::none();
    PyObject *name = nullptr, *value = nullptr;
    for (ssize_t at = 0; PyDict_Next(arguments[kKwargs], &at, &name, &value) != 0;) {
      description.add(name);
      if (!description.describe(value)) return python::none();
    }
    return description.result();
  });
}

}  // namespace

/// Gives `describe(function, args, kwargs, is_unchecked, kinds, take)`, which is quicker to call
/// than ctypes is. That returns a key that is equal for calls with the same effect, and the slots
/// of the tensors, or else None. A stand-in has its slot as an attribute; `take` finds any other's.
FOR_PYTHON call_describer(PyObject* slot_name, PyObject* exact_types, PyObject* size_type) {
  for (PyObject* kept : {slot_name, exact_types, size_type}) Py_IncRef(kept);
  given = {slot_name, exact_types, size_type};
  constexpr int kFastCall = 0x80;
  static PyMethodDef definition = {"describe", describe_call, kFastCall, nullptr};
  return PyCFunction_NewEx(&definition, nullptr, nullptr);
}
