// Chooses the device of a call. Data on a GPU is reduced there. Host data goes to the device that
// is asked for, and by default to the CPU.
#include "engine/execution.h"

#include "cpu/cpu.h"
#include "engine/settings.h"
#include "host/gpu.h"

static bool settle(gr_execution *self, int device, const char *reason) {
    self->device = device == GR_ANY_GPU ? gr_gpu_current() : device;
    self->reason = reason;
    return true;
}

static bool choose_for_host_data(gr_execution *self, gr_host_data_rule rule, gr_error *error) {
    if (self->device != GR_ANY_DEVICE)
        return settle(self, self->device, "device= names it");
    int setting = GR_ANY_DEVICE;
    if (rule != GR_STAY_ON_HOST && !gr_default_device(&setting, error))
        return false;
    if (setting != GR_ANY_DEVICE)
        settle(self, setting, "GPUREDUCE_DEVICE names it");
    else if (rule == GR_PREFER_GPU)
        settle(self, GR_ANY_GPU, "strategy= names a CUDA kernel");
    else
        settle(self, GR_CPU, "host data is quicker to reduce than to copy to a GPU");
    gr_error unusable;
    return self->device == GR_CPU || gr_gpu_open(self->device, &unusable) ||
           settle(self, GR_CPU, "the GPU that was preferred cannot be used");
}

// `resident` is the first array on a GPU. The CPU can fill an `out` there, but read no input.
static bool choose_for_gpu_data(gr_execution *self, const gr_array *resident, bool is_out,
                                gr_error *error) {
    if (!self->stream)
        self->stream = resident->stream;
    if (self->device == GR_CPU)
        return is_out ? settle(self, GR_CPU, "device= names it")
                      : GR_FAIL(error, GR_VALUE_ERROR,
                                "device='cpu' cannot read %s, which is on cuda:%d", resident->name,
                                resident->device);
    if (self->device >= 0 && self->device != resident->device)
        return GR_FAIL(error, GR_VALUE_ERROR,
                       "device='cuda:%d' cannot reach %s, which is on cuda:%d", self->device,
                       resident->name, resident->device);
    return settle(self, resident->device, "one of the arrays is on it");
}

static bool read_settings(gr_execution *self, gr_error *error) {
    if (self->has_settings)
        return gr_thread_count(&self->threads, error);
    self->force_exact =
        gr_exact_pass_is_forced() || (self->device == GR_CPU && !gr_cpu_reports_inexact());
    // Beside a GPU the CPU has only small chores, which are not worth a look at the environment.
    self->loops = gr_cpu_best_loops();
    return gr_thread_count(&self->threads, error) &&
           (self->device == GR_CPU ? gr_chosen_loops(&self->loops, error)
                                   : gr_read_compile_mode(error));
}

bool gr_prepare(gr_execution *execution, const gr_array *const *inputs, int count,
                const gr_array *out, gr_host_data_rule rule, gr_error *error) {
    const gr_array *resident = NULL;
    for (int i = 0; i <= count; i++) {
        const gr_array *array = i < count ? inputs[i] : out;
        if (!gr_is_on_gpu(array))
            continue;
        resident = resident ? resident : array;
        if (array->device != resident->device)
            return GR_FAIL(error, GR_VALUE_ERROR, "%s is on cuda:%d, but %s is on cuda:%d",
                           resident->name, resident->device, array->name, array->device);
    }
    return (resident ? choose_for_gpu_data(execution, resident, resident == out, error)
                     : choose_for_host_data(execution, rule, error)) &&
           read_settings(execution, error);
}

void gr_report_device(const gr_execution *execution) {
    gr_report *report = execution->report;
    if (execution->device == GR_CPU)
        gr_report_line(report, "device: cpu, because %s", execution->reason);
    else
        gr_report_line(report, "device: cuda:%d, because %s", execution->device, execution->reason);
}
