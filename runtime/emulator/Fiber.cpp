// Creates fibers' stacks and switches between them. Only creation makes system calls.
#include "runtime/emulator/Fiber.h"

#include "runtime/emulator/Fault.h"

#include <sys/mman.h>

namespace gptc::emulator {

namespace context = boost::context::detail;

// Only touched pages cost memory. A sanitizer's report needs far more stack than any kernel.
constexpr size_t guardBytes = 64 << 10, stackBytes = 256 << 10;

Fiber::Fiber(Body body, size_t number)
    : body(body),
      mapping(static_cast<char *>(mmap(nullptr, guardBytes + stackBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  if (mapping == MAP_FAILED || mprotect(mapping, guardBytes, PROT_NONE) != 0)
    throw Fault(cudaErrorMemoryAllocation, "no memory is left for an emulated thread's stack");
  stack = {mapping + guardBytes, stackBytes};
  // Stagger the stack tops: at one page offset, they would all compete for the same cache sets.
  const size_t usable = stackBytes - number * 11 % 64 * 64;
  suspended = context::make_fcontext(mapping + guardBytes + usable, usable, start);
}

Fiber::~Fiber() {
  sanitizer::allow(stack.bottom, stack.bytes); // Abandoned frames leave their red zones behind.
  munmap(mapping, guardBytes + stackBytes);
}

void Fiber::start(context::transfer_t transfer) {
  Fiber &self = *static_cast<Fiber *>(transfer.data);
  sanitizer::finishSwitch(nullptr, self.callerStack);
  self.suspended = transfer.fctx;
  self.body(self);
}

void Fiber::resume() {
  sanitizer::startSwitch(callerSavedState, stack);
  suspended = context::jump_fcontext(suspended, this).fctx;
  sanitizer::finishSwitch(callerSavedState, stack);
}

void Fiber::suspend() {
  sanitizer::startSwitch(savedState, callerStack);
  suspended = context::jump_fcontext(suspended, nullptr).fctx;
  sanitizer::finishSwitch(savedState, callerStack);
}

} // namespace gptc::emulator
