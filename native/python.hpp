// The little of Python that this library needs. All of it is in Python's stable ABI, so one build
// serves every Python, and no headers have to be installed.

#pragma once

#include <ATen/core/Tensor.h>

#include <exception>
#include <memory>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): Python's and torch's
struct _object {
  ssize_t references;
  _object* type;
};

struct PyMethodDef {
  const char* name;
  PyObject* (*function)(PyObject*, PyObject* const*, ssize_t);
  int flags;
  const char* documentation;
};

extern "C" {
extern PyObject _Py_NoneStruct;
extern PyObject PyBool_Type, PyLong_Type, PyFloat_Type, PyList_Type, PyTuple_Type, PySlice_Type;
extern PyObject* PyExc_RuntimeError;
void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
PyObject* PyObject_GenericGetDict(PyObject*, void*);
PyObject* PyObject_GetAttrString(PyObject*, const char*);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject*, PyObject*);
PyObject* PyDict_GetItem(PyObject*, PyObject*);
int PyDict_Next(PyObject*, ssize_t*, PyObject**, PyObject**);
int PySet_Contains(PyObject*, PyObject*);
ssize_t PySequence_Size(PyObject*);
PyObject* PySequence_GetItem(PyObject*, ssize_t);
int PyList_Append(PyObject*, PyObject*);
PyObject* PyList_AsTuple(PyObject*);
PyObject* PyTuple_Pack(ssize_t, ...);
double PyFloat_AsDouble(PyObject*);
void PyErr_SetString(PyObject*, const char*);
int PyType_IsSubtype(PyObject*, PyObject*);
ssize_t PyList_Size(PyObject*);
PyObject* PyList_GetItem(PyObject*, ssize_t);
PyObject* PyList_New(ssize_t);
int PyList_SetItem(PyObject*, ssize_t, PyObject*);
ssize_t PyTuple_Size(PyObject*);
PyObject* PyTuple_GetItem(PyObject*, ssize_t);
PyObject* PyTuple_New(ssize_t);
int PyTuple_SetItem(PyObject*, ssize_t, PyObject*);
long PyLong_AsLong(PyObject*);
PyObject* PyLong_FromLong(long);
PyObject* PyBool_FromLong(long);
PyObject* PyBytes_FromStringAndSize(const char*, ssize_t);
PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
int PyCapsule_IsValid(PyObject*, const char*);
void* PyCapsule_GetPointer(PyObject*, const char*);
}

extern PyObject* THPVariableClass;
extern PyObject* ParameterClass;
PyObject* THPVariable_Wrap(const at::TensorBase&);
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

/// A function that Python calls through ctypes, with the GIL held.
#define FOR_PYTHON extern "C" [[gnu::visibility("default")]] PyObject*

namespace python {

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Owned = std::unique_ptr<PyObject, Release>;

/// Python has an exception already.
struct Raised : std::exception {};

inline PyObject* none() {
  Py_IncRef(&_Py_NoneStruct);
  return &_Py_NoneStruct;
}

inline PyObject* boolean(bool value) {
  return PyBool_FromLong(value ? 1 : 0);
}

inline const at::Tensor& tensor_in(PyObject* object) {
  struct Variable : PyObject {
    c10::MaybeOwned<at::Tensor> tensor;
  };
  TORCH_CHECK(PyType_IsSubtype(object->type, THPVariableClass), "a tensor was expected");
  return *static_cast<Variable*>(object)->tensor;
}

inline std::vector<PyObject*> items_of(PyObject* list) {
  const ssize_t size = PyList_Size(list);
  TORCH_CHECK(size >= 0, "a list was expected");
  std::vector<PyObject*> items;
  items.reserve(static_cast<std::size_t>(size));
  for (ssize_t i = 0; i < size; ++i) items.push_back(PyList_GetItem(list, i));
  return items;
}

/// What the work throws is raised in Python.
template <typename Work>
PyObject* guarded(const Work& work) {
  try {
    return work();
  } catch (const Raised&) {
    return nullptr;
  } catch (const c10::Error& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what_without_backtrace());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

}  // namespace python
