// The least that a tracer on sys.monitoring can do: a callback that reads the counter and stores it.
#include <Python.h>
#include <x86intrin.h>

static volatile unsigned long long ring[4096];
static unsigned head;

static PyObject *note(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  ring[head++ % 4096] = __rdtsc();
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"note", (PyCFunction)note, METH_FASTCALL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "floor", NULL, -1, methods};

PyMODINIT_FUNC PyInit_floor(void) { return PyModule_Create(&module); }
