"""The only code that knows Numba's internals, LLVM, BLAS and CUDA."""
