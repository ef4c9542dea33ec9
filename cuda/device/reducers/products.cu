// These kernels sum weights and products, for dot products and weighted means. Integers come here
// only for a float result, and take the generic loader.
#include "device/reducers/in_float32.cuh"
#include "device/reducers/products.cuh"

GR_REAL_KERNELS(products, Products)
GR_KERNELS_IN_FLOAT32(products, ProductsInFloat32)
GR_ELEMENT_KERNELS(products_any, Products<AnyValues>)
