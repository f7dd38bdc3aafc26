// aclc._native: compiling, loading and describing models.
#define IMPORTS_NUMPY
#include "python/aclc/native.h"

static PyObject *error_type;

PyObject *text_of(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

PyObject *raise_error(aclc_error *error) {
  PyObject *message = text_of(aclc_error_message(error));
  aclc_error_free(error);
  if (message)
    PyErr_SetObject(error_type, message);
  Py_XDECREF(message);
  return NULL;
}

static bool set_options(aclc_options *options, PyObject *pairs) {
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(pairs); i++) {
    const char *name = NULL;
    const char *value = NULL;
    if (!PyArg_ParseTuple(PyList_GET_ITEM(pairs, i), "sz", &name, &value))
      return false;
    aclc_error *error = aclc_options_set(options, name, value);
    if (error)
      return raise_error(error);
  }
  return true;
}

// False if a warning became an exception.
static bool give_notices(const aclc_network *network) {
  for (int i = 0; aclc_network_notice(network, i); i++)
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", aclc_network_notice(network, i)) < 0)
      return false;
  return true;
}

// Gives None if there is an `out`, and otherwise what `receive` makes of the bytes.
static PyObject *compile_source(const char *path, const Py_buffer *bytes, const char *out,
                                const aclc_options *options, PyObject *receive) {
  aclc_network *network = NULL;
  const void *data = NULL;
  size_t size = 0;
  PyThreadState *thread = PyEval_SaveThread();
  aclc_error *error =
      path ? aclc_network_read(path, options, &network)
           : aclc_network_read_memory(bytes->buf, (size_t)bytes->len, options, &network);
  if (!error)
    error =
        out ? aclc_network_write(network, out) : aclc_network_write_memory(network, &data, &size);
  PyEval_RestoreThread(thread);
  PyObject *result = NULL;
  bool goes_on = !error && give_notices(network);
  if (error)
    raise_error(error);
  if (goes_on && out)
    result = Py_NewRef(Py_None);
  else if (goes_on)
    result = PyObject_CallFunction(
        receive, "N", PyMemoryView_FromMemory((char *)data, (Py_ssize_t)size, PyBUF_READ));
  aclc_network_free(network);
  return result;
}

static PyObject *compile(PyObject *module, PyObject *arguments) {
  (void)module;
  Py_buffer source;
  int is_path = 0;
  const char *out = NULL;
  PyObject *pairs = NULL;
  PyObject *receive = NULL;
  if (!PyArg_ParseTuple(arguments, "y*pyO!O", &source, &is_path, &out, &PyList_Type, &pairs,
                        &receive))
    return NULL;
  aclc_options *options = NULL;
  aclc_error *error = aclc_options_create(&options);
  PyObject *result = error ? raise_error(error) : NULL;
  if (options && set_options(options, pairs)) {
    aclc_options_set_dump_stream(options, stderr);
    result =
        compile_source(is_path ? source.buf : NULL, &source, *out ? out : NULL, options, receive);
  }
  aclc_options_free(options);
  PyBuffer_Release(&source);
  return result;
}

const aclc_model *model_of(PyObject *capsule) {
  return PyCapsule_GetPointer(capsule, "aclc.model");
}

static void free_model(PyObject *capsule) {
  aclc_model_free((aclc_model *)model_of(capsule));
  Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *load(PyObject *module, PyObject *view) {
  (void)module;
  if (!PyMemoryView_Check(view))
    return PyErr_Format(PyExc_TypeError, "a memoryview is needed");
  const Py_buffer *bytes = PyMemoryView_GET_BUFFER(view);
  aclc_model *model = NULL;
  PyThreadState *thread = PyEval_SaveThread();
  aclc_error *error = aclc_model_load_memory(bytes->buf, (size_t)bytes->len, 0, &model);
  PyEval_RestoreThread(thread);
  if (error)
    return raise_error(error);
  PyObject *capsule = PyCapsule_New(model, "aclc.model", free_model);
  if (capsule)
    PyCapsule_SetContext(capsule, Py_NewRef(view));
  else
    aclc_model_free(model);
  return capsule;
}

static PyObject *describe_shape(const aclc_port *port) {
  if (port->rank < 0)
    return Py_NewRef(Py_None);
  PyObject *shape = PyTuple_New(port->rank);
  for (int axis = 0; shape && axis < port->rank; axis++) {
    const char *name = port->dim_names[axis];
    PyObject *dim = name ? text_of(name) : Py_NewRef(Py_None);
    if (port->shape[axis] >= 0)
      Py_XSETREF(dim, PyLong_FromLongLong(port->shape[axis]));
    if (dim)
      PyTuple_SET_ITEM(shape, axis, dim);
    else
      Py_CLEAR(shape);
  }
  return shape;
}

// Consumes the item, and on failure the list too.
static PyObject *append(PyObject *list, PyObject *item) {
  if (!item || PyList_Append(list, item) < 0)
    Py_CLEAR(list);
  Py_XDECREF(item);
  return list;
}

static PyObject *describe_ports(const aclc_model *model,
                                const aclc_port *(*port_at)(const aclc_model *, int)) {
  PyObject *ports = PyList_New(0);
  for (int i = 0; ports && port_at(model, i); i++) {
    const aclc_port *port = port_at(model, i);
    ports =
        append(ports, Py_BuildValue("NsNdLiii", text_of(port->name), aclc_dtype_name(port->dtype),
                                    describe_shape(port), port->scale, (long long)port->zero_point,
                                    port->optional, port->has_default, port->state));
  }
  return ports;
}

static PyObject *describe_metadata(const aclc_model *model) {
  PyObject *entries = PyList_New(0);
  for (int i = 0; entries && aclc_model_metadata_key(model, i); i++) {
    const char *key = aclc_model_metadata_key(model, i);
    size_t size = 0;
    const char *value = aclc_model_metadata(model, key, &size);
    entries = append(entries, Py_BuildValue("Ny#", text_of(key), value, (Py_ssize_t)size));
  }
  return entries;
}

static PyObject *describe(PyObject *module, PyObject *capsule) {
  (void)module;
  const aclc_model *model = model_of(capsule);
  if (!model)
    return NULL;
  return Py_BuildValue("NNN", describe_ports(model, aclc_model_input),
                       describe_ports(model, aclc_model_output), describe_metadata(model));
}

static PyMethodDef functions[] = {
    {"compile", compile, METH_VARARGS, NULL},
    {"load", load, METH_O, NULL},
    {"describe", describe, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "aclc._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void); // NOLINT(readability-identifier-naming)
PyMODINIT_FUNC PyInit__native(void) {
  import_array();
  PyObject *module = PyModule_Create(&definition);
  error_type = PyErr_NewExceptionWithDoc("aclc.Error", "A bad model, input or environment.",
                                         PyExc_RuntimeError, NULL);
  if (!module || PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
      PyModule_AddType(module, &runner_type) < 0 ||
      PyModule_AddStringConstant(module, "version", aclc_version()) < 0)
    Py_CLEAR(module);
  return module;
}
