// Marks a function that both CPU code and CUDA kernels call.
#pragma once

#ifdef __CUDACC__
#define GPTC_HOST_DEVICE __host__ __device__
#else
#define GPTC_HOST_DEVICE
#endif
