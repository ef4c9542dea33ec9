// Keeps each thread's list of explanations.
#include "python/explanations.h"

static _Thread_local PyObject *explanations;

PyObject *gr_explanations(void) {
    return explanations;
}

PyObject *gr_swap_explanations(PyObject *list) {
    PyObject *earlier = explanations;
    explanations = list;
    return earlier;
}
