// The entry points of libgomp, the OpenMP runtime that oneDNN links. Calling them by name lets any
// compiler use that runtime: clang's -fopenmp would start a second one, competing for the cores.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void GOMP_parallel(void (*function)(void *), void *data, unsigned threads, unsigned flags);
int omp_get_thread_num() noexcept;
void omp_set_num_threads(int threads) noexcept;
}
// NOLINTEND(readability-identifier-naming)
