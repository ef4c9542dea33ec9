// Spreads the values of groups over their labels, for derivatives.
#include "python/functions.h"

#include "python/arguments.h"
#include "python/results.h"

PyObject *gr_py_take(gr_call *call, PyObject *args) {
    PyObject *given[2];
    int axis = 0;
    gr_view *table = &call->view[GR_X_VIEW];
    gr_view *labels = &call->view[GR_Y_VIEW];
    if (!PyArg_ParseTuple(args, "OOi", &given[0], &given[1], &axis) ||
        !gr_view_of(given[0], NULL, table, NULL) || !gr_view_of(given[1], NULL, labels, NULL))
        return NULL;
    gr_shape shape;
    const gr_new_results wanted = {gr_leading_view(table, 1), &shape, table->array.dtype, 1};
    if (!gr_check(call, gr_infer_take(&table->array, &labels->array, axis, &shape, &call->error)) ||
        !gr_prepare_unary(call, GR_STAY_ON_HOST) || !gr_make_results(call, &wanted))
        return NULL;
    const bool ok =
        GR_IN_ENGINE(call, gr_take(&call->execution, &table->array, &labels->array, axis,
                                   &call->view[GR_RESULT_VIEW].array, &call->error));
    return ok ? gr_deliver_results(call, &wanted) : NULL;
}
