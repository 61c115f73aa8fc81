"""Arrays, compiled kernels and SIMD: what every hot loop is built from."""
