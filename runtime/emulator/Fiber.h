// A stack on which emulated threads run.
#pragma once

#include "runtime/emulator/Sanitizer.h"

#include <boost/context/detail/fcontext.hpp>

namespace gptc::emulator {

/// Built on Boost.Context's low-level `fcontext` API, because its `fiber` class unwinds an
/// abandoned stack with an exception, and in Debian's build cannot tell AddressSanitizer about a
/// switch.
class Fiber {
public:
  /// `body` never returns, and holds nothing that needs destroying while it is suspended.
  using Body = void (*)(Fiber &);

  /// Fibers should have different `number`s, which spread their stacks over the cache.
  Fiber(Body body, size_t number);
  ~Fiber();
  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;

  /// Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

private:
  static void start(boost::context::detail::transfer_t transfer);

  Body body;
  char *mapping;
  sanitizer::Stack stack, callerStack;
  void *savedState = nullptr, *callerSavedState = nullptr;
  /// The context that is not running: the fiber's while it is suspended, or else its caller's.
  boost::context::detail::fcontext_t suspended;
};

} // namespace gptc::emulator
