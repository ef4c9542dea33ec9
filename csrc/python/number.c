// Reads a built-in int or float as an array of no dimensions, in a type that compares as it does.
#include "python/readers.h"

#include "numeric/rounding.h"

// Reads the top 64 bits of an int of any size, and whether any bit below them is set.
static bool read_integer(PyObject *number, gr_unrounded *value) {
    int overflow = 0;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow == 0) {
        *value = gr_unrounded_of_integer(GR_INT64, (uint64_t)small);
        return true;
    }
    PyObject *magnitude = PyNumber_Absolute(number);
    PyObject *length = magnitude ? PyObject_CallMethod(magnitude, "bit_length", NULL) : NULL;
    long dropped = length ? PyLong_AsLong(length) - 64 : 0;
    PyObject *shift = length ? PyLong_FromLong(dropped) : NULL;
    PyObject *top = shift ? PyNumber_Rshift(magnitude, shift) : NULL;
    PyObject *restored = top ? PyNumber_Lshift(top, shift) : NULL;
    int differs = restored ? PyObject_RichCompareBool(restored, magnitude, Py_NE) : -1;
    if (differs >= 0) {
        enum { BEYOND_EVERY_FLOAT = 2048 };
        *value = (gr_unrounded){PyLong_AsUnsignedLongLong(top),
                                (int)gr_min(dropped, BEYOND_EVERY_FLOAT), overflow < 0, differs};
    }
    Py_XDECREF(restored);
    Py_XDECREF(top);
    Py_XDECREF(shift);
    Py_XDECREF(length);
    Py_XDECREF(magnitude);
    return differs >= 0;
}

static void hold_integer(gr_view *view, gr_unrounded value, gr_type other) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (gr_is_real(other)) {
        view->array.dtype = other;
        view->scalar = gr_round_to(other, value);
    } else if (value.exponent == 0 && (!value.negative || value.significand <= sign)) {
        view->array.dtype = value.negative ? GR_INT64 : GR_UINT64;
        view->scalar = value.negative ? 0 - value.significand : value.significand;
    } else {
        // The number is beyond every integer type. Rounding it away from zero keeps it so.
        view->array.dtype = GR_FLOAT64;
        value.significand |= 0x7FF;
        view->scalar = gr_round_to(GR_FLOAT64, value);
    }
}

bool gr_view_of_number(PyObject *number, gr_type other, gr_view *view) {
    if (PyFloat_CheckExact(number)) {
        double value = PyFloat_AsDouble(number);
        view->array.dtype = gr_is_real(other) ? other : GR_FLOAT64;
        view->scalar = gr_round_double_to(gr_type_of(&view->array), value);
    } else {
        gr_unrounded value;
        if (!read_integer(number, &value))
            return false;
        hold_integer(view, value, other);
    }
    view->array.data = (char *)&view->scalar;
    view->is_present = true;
    return true;
}
