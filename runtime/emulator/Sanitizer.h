// Tells AddressSanitizer about memory and stacks that it did not allocate. In builds without
// AddressSanitizer, these functions do nothing.
#pragma once

#include <cstddef>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GPTC_ADDRESS_SANITIZER
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define GPTC_ADDRESS_SANITIZER
#endif

#ifdef GPTC_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace gptc::emulator::sanitizer {

struct Stack {
  const void *bottom = nullptr;
  size_t bytes = 0;
};

#ifdef GPTC_ADDRESS_SANITIZER

inline void forbid(const void *begin, size_t bytes) { __asan_poison_memory_region(begin, bytes); }
inline void allow(const void *begin, size_t bytes) { __asan_unpoison_memory_region(begin, bytes); }

/// `saved` keeps the sanitizer's state of the stack being left, until that stack runs again.
inline void startSwitch(void *&saved, const Stack &to) {
  __sanitizer_start_switch_fiber(&saved, to.bottom, to.bytes);
}
inline void finishSwitch(void *saved, Stack &from) {
  __sanitizer_finish_switch_fiber(saved, &from.bottom, &from.bytes);
}

#else

inline void forbid(const void *, size_t) {}
inline void allow(const void *, size_t) {}
inline void startSwitch(void *&, const Stack &) {}
inline void finishSwitch(void *, Stack &) {}

#endif

} // namespace gptc::emulator::sanitizer
