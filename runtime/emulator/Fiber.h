// A stack on which emulated threads run.
#pragma once

#include "runtime/emulator/Sanitizer.h"

#include <boost/context/detail/fcontext.hpp>

namespace gptc::emulator {

/// Built on Boost.Context's bare switch: its `fiber` class unwinds an abandoned stack with an
/// exception, and cannot tell AddressSanitizer about a switch in Debian's build.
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
  boost::context::detail::fcontext_t suspended; ///< The fiber, or its caller while it runs.
};

} // namespace gptc::emulator
