// A library for LD_PRELOAD that counts the allocations an executable makes, itself or through the C
// and C++ libraries. Those that MPI makes inside its calls are left out.
#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <string_view>

// NOLINTBEGIN: glibc's names.
extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
}
// NOLINTEND

namespace {

std::atomic<long> allocations;
/// Unwinding allocates on first use.
[[gnu::tls_model("initial-exec")]] thread_local bool counting;

/// The path of the library that holds `address`. The executable's is empty.
std::string_view owner(void *address) {
  Dl_info info;
  link_map *map = nullptr;
  const bool found = dladdr1(address, &info, reinterpret_cast<void **>(&map), RTLD_DL_LINKMAP);
  return found ? map->l_name : "generated at run time";
}

bool actsForItsCaller(std::string_view library) {
  const auto names = {"/libc.so", "/libstdc++.so", "/allocation-counter.so"};
  return std::ranges::any_of(names, [&](auto name) { return library.find(name) != library.npos; });
}

void count() {
  if (counting)
    return;
  counting = true;
  void *frames[32];
  void **end = frames + backtrace(frames, std::size(frames));
  void **caller = std::find_if_not(frames, end, [](void *f) { return actsForItsCaller(owner(f)); });
  if (caller != end && owner(*caller).empty())
    ++allocations;
  counting = false;
}

[[gnu::destructor]] void report() {
  std::fprintf(stderr, "allocations by the executable: %ld\n", allocations.load());
}

} // namespace

extern "C" {

void *malloc(size_t bytes) noexcept {
  count();
  return __libc_malloc(bytes);
}

void *calloc(size_t elements, size_t bytes) noexcept {
  count();
  return __libc_calloc(elements, bytes);
}

void *realloc(void *memory, size_t bytes) noexcept {
  count();
  return __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes) noexcept {
  count();
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory ? 0 : ENOMEM;
}
}
