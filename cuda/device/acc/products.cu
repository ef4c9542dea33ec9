// These kernels sum weights and products, for dot products and weighted means.
#include "device/acc/products.cuh"

template <class Word>
using IntegerProducts = Products<Integers<Word>>;

GR_REAL_KERNELS(products, Products)
GR_WIDTH_KERNELS(products, IntegerProducts)
GR_ELEMENT_KERNELS(products_any, Products<AnyValues>)
