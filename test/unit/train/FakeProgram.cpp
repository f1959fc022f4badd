// Each entry is one launch, whose only operand is all the state.
#include "test/unit/train/FakeProgram.h"

#include "runtime/job/StopSignals.h"
#include "support/base/Error.h"
#include "support/contract/Manifest.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <list>
#include <thread>
#include <unistd.h>
#include <utility>

static int64_t heapAllocations = 0;

// Not inlined, or GCC would see `free` called on the result of `new`.
[[gnu::noinline]] void *operator new(size_t bytes) {
  ++heapAllocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace gptc {

FakeWorld fakeWorld;

namespace {

constexpr int maxTokens = 8 * fakeSequence;

struct Memory {
  float table[fakePaddedVocabulary][fakeVocabulary], gradient[fakePaddedVocabulary][fakeVocabulary];
  float moment[fakePaddedVocabulary][fakeVocabulary];
  int32_t tokens[maxTokens], targets[maxTokens], prompt[fakeSequence], position;
  RandomKey key;
  float targetCount, learningRate, correction1, exposeGradients, unused;
  float lossSoFar, stepLoss, gradNorm, evalLoss, nextLogits[fakePaddedVocabulary];
};

class FakeDevice : public Device {
public:
  std::string describe() const override { return "a fake"; }
  int64_t freeBytes() const override { return fakeWorld.freeBytes; }
  int64_t usedBytes() const override { return 123; }
  void *allocate(int64_t bytes) override {
    ++fakeWorld.deviceAllocations;
    return blocks.emplace_back(bytes, '\xFF').data();
  }
  void upload(void *to, const void *from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void download(void *to, const void *from, int64_t bytes) override { upload(to, from, bytes); }

  bool beginRecording() override {
    if (fakeWorld.failsToRecord)
      throw RunError("no graphs today");
    return false;
  }

private:
  std::list<std::vector<char>> blocks;
};

float summedLoss(Memory &memory, int64_t rows, bool backward) {
  float loss = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t token = memory.tokens[row], target = memory.targets[row];
    if (target < 0)
      continue;
    float total = 0;
    for (const float logit : memory.table[token])
      total += std::exp(logit);
    loss += std::log(total) - memory.table[token][target];
    for (int32_t id = 0; backward && id < fakeVocabulary; ++id)
      memory.gradient[token][id] +=
          (std::exp(memory.table[token][id]) / total - (id == target ? 1.0F : 0.0F)) /
          memory.targetCount;
  }
  return loss;
}

void update(Memory &memory) {
  float squares = 0;
  for (int row = 0; row < fakeVocabulary; ++row) {
    for (int id = 0; id < fakeVocabulary; ++id) {
      squares += memory.gradient[row][id] * memory.gradient[row][id];
      memory.table[row][id] -= memory.learningRate * memory.gradient[row][id];
      if (memory.exposeGradients > 0)
        memory.table[row][id] = memory.gradient[row][id];
      memory.moment[row][id] = std::exchange(memory.gradient[row][id], 0);
    }
  }
  memory.gradNorm = std::sqrt(squares);
  memory.stepLoss = memory.key.step == fakeWorld.divergingStep ? NAN : memory.lossSoFar;
  memory.lossSoFar = 0;
}

class FakeKernel : public Kernel {
public:
  std::string describe() const override { return "by hand"; }

  void run(const Call &call) override {
    Memory &memory = *static_cast<Memory *>(call.outputs[0]);
    const auto entry = static_cast<Entry>(call.immediates[0]);
    fakeWorld.launches.push_back({entry, memory.key, memory.targetCount, memory.learningRate,
                                  memory.correction1, heapAllocations});
    if (fakeWorld.launches.size() == fakeWorld.signalledLaunch) {
      ::kill(::getpid(), SIGUSR1);
      while (heldStopSignal() == 0)
        std::this_thread::yield();
    }
    switch (entry) {
    case Entry::Init:
      std::memset(memory.table, 0, sizeof memory.table);
      std::memset(memory.gradient, 0, sizeof memory.gradient);
      std::memset(memory.moment, 0, sizeof memory.moment);
      memory.lossSoFar = 0;
      break;
    case Entry::Micro:
    case Entry::Last:
      memory.lossSoFar += summedLoss(memory, call.rows, true);
      if (entry == Entry::Last)
        update(memory);
      break;
    case Entry::Eval:
      memory.evalLoss = summedLoss(memory, call.rows, false);
      break;
    case Entry::Logits:
      std::ranges::fill(memory.nextLogits, 1e9F); // Padding that would win if it were looked at.
      std::ranges::copy(memory.table[memory.prompt[memory.position]], memory.nextLogits);
      break;
    case Entry::CountTargets:
    case Entry::Prefill:
    case Entry::Decode:
    case Entry::Refresh:
      break;
    }
  }
};

Manifest makeManifest(int microBatch) {
  Manifest manifest;
  manifest.microBatch = microBatch;
  manifest.sequence = fakeSequence;
  manifest.choices = {"loss: whole"};
  manifest.plan = R"({"zero": 0})";
  manifest.fileNames = {"net.", {"*.bias"}};
  const auto add = [&](const std::string &name, size_t offset,
                       const std::vector<int64_t> &shape = {}) -> StateInfo & {
    StateInfo &state = manifest.state.emplace_back();
    state.name = name;
    state.kind = StateKind::Input;
    state.shape = state.storedShape = shape;
    state.buffer = 1;
    state.offset = static_cast<int64_t>(offset);
    return state;
  };
  StateInfo &table = add("table", offsetof(Memory, table), {fakePaddedVocabulary, fakeVocabulary});
  table.kind = StateKind::Parameter;
  table.shape[0] = fakeVocabulary;
  table.externals = {{"net.head", 2, false}, {"net.tail", 3, true}};
  StateInfo &gradient = add("gradient", offsetof(Memory, gradient));
  gradient.kind = StateKind::Gradient;
  gradient.parameter = "table";
  StateInfo &moment =
      add("moment", offsetof(Memory, moment), {fakePaddedVocabulary, fakeVocabulary});
  moment.kind = StateKind::Slot;
  moment.slot = "first_moments";
  moment.shape = {fakeVocabulary, fakeVocabulary};
  moment.parameter = "table";
  add(states::tokens, offsetof(Memory, tokens), {microBatch, fakeSequence});
  add(states::targets, offsetof(Memory, targets), {microBatch, fakeSequence});
  add(states::prompt, offsetof(Memory, prompt), {1, fakeSequence});
  add(states::position, offsetof(Memory, position));
  add(states::random, offsetof(Memory, key), {5});
  add(states::targetCount, offsetof(Memory, targetCount));
  const std::string optimizer = states::optimizerPrefix;
  add(optimizer + "lr", offsetof(Memory, learningRate));
  add(optimizer + "correction1", offsetof(Memory, correction1));
  for (const char *name : {"beta1", "beta2", "beta1_complement", "beta2_complement", "correction2",
                           "epsilon", "weight_decay"})
    add(optimizer + name, offsetof(Memory, unused));
  add(states::clip, offsetof(Memory, unused));
  add(states::exposeGradients, offsetof(Memory, exposeGradients));
  add(states::stepLoss, offsetof(Memory, stepLoss));
  add(states::gradNorm, offsetof(Memory, gradNorm));
  add(states::evalLoss, offsetof(Memory, evalLoss));
  add(states::nextLogits, offsetof(Memory, nextLogits), {1, fakePaddedVocabulary});
  return manifest;
}

std::unique_ptr<Device> makeDevice(int /*localRank*/) {
  if (!fakeWorld.hasDevice)
    throw RunError("no device");
  return std::make_unique<FakeDevice>();
}

std::unique_ptr<Kernel> makeKernel(Device &) {
  ++fakeWorld.kernelsMade;
  return std::make_unique<FakeKernel>();
}

} // namespace

const Program &makeFakeProgram(const std::string &config, int microBatch) {
  static constexpr BufferInfo buffers[] = {{0, 256}, {256, sizeof(Memory)}};
  static constexpr KernelInfo kernels[] = {{"most", "generated", makeKernel},
                                           {"logits", "generated", makeKernel}};
  static constexpr OperandInfo operands[] = {{0, 0}, {1, 0}};
  static constexpr uint32_t immediates[entryCount] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  static LaunchInfo launches[entryCount];
  static std::string configText, manifestText;
  static Program program;

  fakeWorld = {};
  fakeWorld.launches.reserve(10000); // Recording must not count as the runtime's allocation.
  configText = config;
  manifestText = makeManifest(microBatch).toJson();
  program = {
      configText.c_str(), manifestText.c_str(), makeDevice, 256 + sizeof(Memory), buffers, kernels,
      operands,           immediates,           {}};
  for (int entry = 0; entry < entryCount; ++entry) {
    const int kernel = static_cast<Entry>(entry) == Entry::Logits ? 1 : 0;
    launches[entry] = {kernel, microBatch * fakeSequence, 0, 1, 1, -1, entry};
    program.entries[entry] = {&launches[entry], 1};
  }
  return program;
}

} // namespace gptc
