// The entry points of libgomp. Calling them by name lets any compiler use that one runtime, with no
// OpenMP of its own installed.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void GOMP_parallel(void (*function)(void *), void *data, unsigned threads, unsigned flags);
int omp_get_thread_num() noexcept;
}
// NOLINTEND(readability-identifier-naming)
