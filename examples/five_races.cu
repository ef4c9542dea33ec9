// Five kernels that lose updates when they say `out[...] += ...`, each with a tally in its place.
// five_races_in_cuda_c.py runs them.
#include <gpureduce/tally.h>

extern "C" __global__ void count_leq(const int64_t *x, const int64_t *y, int64_t *cells) {
    if (x[threadIdx.x] <= y[threadIdx.x])
        gr_atomic_add(cells, 0, 1);
}

// There is a thread for each row.
extern "C" __global__ void sum_columns(const float *matrix, int64_t columns, int64_t *cells) {
    const int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    for (int64_t column = 0; column < columns; column++)
        gr_atomic_add(cells, column, matrix[row * columns + column]);
}

// There is a thread for each element.
extern "C" __global__ void sum_columns_of_block(const float *matrix, int64_t *cells) {
    gr_atomic_add(cells, threadIdx.x, matrix[threadIdx.y * blockDim.x + threadIdx.x]);
}

extern "C" __global__ void sum_of_block(const float *matrix, int64_t *cells) {
    gr_atomic_add(cells, 0, matrix[threadIdx.y * blockDim.x + threadIdx.x]);
}

// There is a thread for each point of the field.
extern "C" __global__ void sum_vectors(const double *field, int64_t *cells) {
    const int64_t point = ((int64_t)blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    for (int part = 0; part < 3; part++)
        gr_atomic_add(cells, part, field[3 * point + part]);
}
