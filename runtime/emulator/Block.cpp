// The scheduler of one block's threads.
#include "runtime/emulator/Block.h"

#include "runtime/emulator/Shuffler.h"

#include <algorithm>
#include <bit>
#include <map>

namespace gptc::emulator {

uint3 threadIdx;

Block &Block::instance() {
  static Block block;
  return block;
}

void Block::configure(const KernelRecord &newKernel, void *const *newArguments, dim3 shape) {
  kernel = &newKernel;
  arguments = newArguments;
  threads.clear();
  for (unsigned z = 0; z < shape.z; ++z)
    for (unsigned y = 0; y < shape.y; ++y)
      for (unsigned x = 0; x < shape.x; ++x)
        threads.push_back({static_cast<int>(threads.size()), {x, y, z}});
  waitingLanes.assign((threads.size() + warpLanes - 1) / warpLanes, 0);
  unstarted.clear();
  ready.clear();
  atBarrier = 0;
  fault.reset();
}

void Block::run() {
  exited = 0;
  for (Thread &thread : threads)
    unstarted.push_back(&thread);
  shuffler().shuffle(std::span(unstarted));

  while (!fault && !(ready.empty() && unstarted.empty())) {
    if (ready.empty()) {
      idleFiber().resume();
      continue;
    }
    enter(*ready.back());
    ready.pop_back();
    current->fiber->resume();
  }

  if (!fault && exited == threads.size())
    return;
  idle.clear();
  fibers.clear(); // Fibers that were suspended mid-kernel cannot be reused.
  throw fault ? *fault : Fault(cudaErrorLaunchFailure, describeDeadlock());
}

/// A fiber's main loop. Threads that never wait run back to back on one fiber, with no context
/// switch.
void Block::work(Fiber &fiber) {
  Block &block = instance();
  while (true) {
    while (block.ready.empty() && !block.unstarted.empty()) {
      block.enter(*block.unstarted.back());
      block.unstarted.pop_back();
      block.current->fiber = &fiber;
      block.kernel->invoke(block.arguments);
      if (!block.current->copies.empty())
        block.fail(cudaErrorLaunchFailure, "exits with asynchronous copies in flight");
      block.current->state = State::Exited;
      ++block.exited;
    }
    block.idle.push_back(&fiber);
    fiber.suspend();
  }
}

void Block::enter(Thread &thread) {
  current = &thread;
  thread.state = State::Running;
  threadIdx = thread.index;
}

Fiber &Block::idleFiber() {
  if (idle.empty())
    return fibers.emplace_back(work, fibers.size());
  Fiber &fiber = *idle.back();
  idle.pop_back();
  return fiber;
}

void Block::shuffleReady(size_t first) { shuffler().shuffle(std::span(ready).subspan(first)); }

void Block::syncBlock(int line) {
  if (atBarrier > 0 && line != barrierLine)
    fail(cudaErrorLaunchFailure,
         "reached the barrier on line {} while others wait at the one on line {}", line,
         barrierLine);
  barrierLine = line;
  current->state = State::AtBarrier;
  if (++atBarrier == threads.size()) {
    atBarrier = 0;
    for (Thread &thread : threads)
      ready.push_back(&thread);
    shuffleReady(0);
  }
  current->fiber->suspend();
}

/// Whether all lanes of the current mask wait at this same operation. A lane may instead be waiting
/// at a different operation or with a different mask, and arrive here later.
bool Block::allArrived(const Thread *warp) const {
  if ((waitingLanes[current->number / warpLanes] & current->mask) != current->mask)
    return false;
  for (uint32_t rest = current->mask; rest != 0; rest &= rest - 1) {
    const Thread &other = warp[std::countr_zero(rest)];
    if (other.mask != current->mask || other.operation != current->operation)
      return false;
  }
  return true;
}

void Block::warpRendezvous(uint32_t mask, WarpOperation operation, void *operands) {
  Thread &self = *current;
  if ((mask >> lane() & 1) == 0)
    fail(cudaErrorIllegalInstruction, "is not in its own mask 0x{:x}", mask);
  self.state = State::AtWarpOperation;
  self.mask = mask;
  self.operation = operation;
  self.operands = operands;
  uint32_t &waiting = waitingLanes[self.number / warpLanes];
  waiting |= 1U << lane();

  Thread *warp = &self - lane();
  if (allArrived(warp)) {
    waiting &= ~mask;
    std::array<void *, warpLanes> ofLanes{};
    const size_t first = ready.size();
    for (uint32_t rest = mask; rest != 0; rest &= rest - 1) {
      const int other = std::countr_zero(rest);
      ofLanes[other] = warp[other].operands;
      ready.push_back(&warp[other]);
    }
    operation(ofLanes);
    shuffleReady(first);
  }
  self.fiber->suspend();
}

std::string Block::describeDeadlock() const {
  std::map<std::string, int> counts;
  for (const Thread &thread : threads) {
    if (thread.state == State::Exited)
      ++counts["have exited"];
    else if (thread.state == State::AtBarrier)
      ++counts[strFormat("wait at the barrier on line {}", barrierLine)];
    else
      ++counts[strFormat("wait for the lanes of mask 0x{:x}", thread.mask)];
  }
  std::string text = strFormat("deadlock of {} threads", threads.size());
  for (const auto &[what, count] : counts)
    text += strFormat(", {} {}", count, what);
  return text;
}

void syncBlock(int line) { Block::instance().syncBlock(line); }

void syncWarp(uint32_t mask) {
  Block::instance().warpRendezvous(mask, [](const std::array<void *, warpLanes> &) {}, nullptr);
}

float shuffleXor(uint32_t mask, float value, int flip) {
  struct Shuffle {
    int source;
    float offered, received;
  };
  Block &block = Block::instance();
  Shuffle own{block.lane() ^ flip, value, 0};
  if ((mask >> block.lane() & 1) != 0 && (own.source >= warpLanes || (mask >> own.source & 1) == 0))
    block.fail(cudaErrorIllegalInstruction, "reads lane {}, which is not in mask 0x{:x}",
               own.source, mask);
  const auto exchange = [](const std::array<void *, warpLanes> &lanes) {
    for (void *lane : lanes)
      if (auto *shuffle = static_cast<Shuffle *>(lane))
        shuffle->received = static_cast<Shuffle *>(lanes[shuffle->source])->offered;
  };
  block.warpRendezvous(mask, exchange, &own);
  return own.received;
}

} // namespace gptc::emulator
