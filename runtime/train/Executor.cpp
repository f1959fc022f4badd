// Turns a program's constant tables into launches with real pointers.
#include "runtime/train/Executor.h"

#include "runtime/core/Record.h"
#include "runtime/train/Profile.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/config/Keys.h"
#include "support/contract/Half.h"
#include "support/system/Launcher.h"

#include <algorithm>
#include <cassert>

namespace gptc {

int64_t storedBytes(const StateInfo &state) {
  int64_t bytes = elementBytes(state.type);
  for (const int64_t size : state.storedShape)
    bytes *= size;
  return bytes;
}

int Executor::ranksOnMachine() const {
  const std::optional<Launcher> launcher = peers.size() > 1 ? findLauncher() : std::nullopt;
  return launcher && launcher->localSize ? *launcher->localSize : peers.localRank() + 1;
}

/// Returns an empty string if `free` holds `bytes` for each of `ranks`, plus `margin`.
static std::string describeShortfall(int64_t bytes, int ranks, int64_t free, int64_t margin = 0) {
  if (bytes * ranks + margin <= free)
    return {};
  return strFormat("it needs {}{}{}, and {} is free{}", formatBytes(bytes),
                   ranks > 1 ? strFormat(" for each of this machine's {} ranks", ranks) : "",
                   margin ? strFormat(" and a margin of {}", formatBytes(margin)) : "",
                   formatBytes(free), ranks > 1 ? " in all" : "");
}

Executor::Executor(const Program &program, bool separateBuffers, Job &job, TrialResults trials)
    : program(program), peers(job), trialResults(std::move(trials)),
      owner(program.makeDevice(job.localRank())), description(Manifest::fromJson(program.manifest)),
      kernels(program.kernels.size()) {
  owner->trials = &trialResults;
  // Connect first, so that the free-memory check accounts for the communication library's buffers.
  if (program.fabric) {
    communicator = program.fabric->connect(*owner, job, program.mesh);
    owner->communicator = communicator.get();
  }
  if (program.hostBytes > 0) {
    offloader = owner->makeOffloader();
    assert(offloader && "only a GPU's program has a host arena");
    owner->offloader = offloader.get();
  }
  allocateBuffers(separateBuffers);
  for (const OperandInfo &operand : program.operands)
    operands.push_back(buffers[operand.buffer] + operand.offsetOn(program.mesh, job.rank()));
}

void Executor::checkFreeMemory(int64_t pinned, bool separately) const {
  const int neighbours = ranksOnMachine(), sharers = owner->sharesMemory() ? neighbours : 1;
  const int64_t margin = owner->marginBytes();
  const auto setBudget = [&](KeyName key, int ranks) {
    return strFormat("{}set '{}' to {}what is free",
                     separately ? "turn 'debug.separate_buffers' off, " : "", key,
                     ranks > 1 ? "a rank's share of " : "");
  };
  if (const std::string shortfall =
          describeShortfall(allocated, sharers, owner->freeBytes(), margin);
      !shortfall.empty())
    throw InputError(strFormat(
        "the model is too large for memory: {}; {}{}, set 'memory.recompute' to full, lower "
        "'train.micro_batch' or 'memory.loss_chunk', or shrink the model",
        shortfall, setBudget(keys::memory::budget, sharers), margin ? " less the margin" : ""));
  if (!offloader)
    return;
  if (const std::string shortfall = describeShortfall(pinned, neighbours, offloader->freeBytes());
      !shortfall.empty())
    throw InputError(strFormat("what is offloaded is too large for the host's memory: {}; {}, or "
                               "name less in 'memory.offload'",
                               shortfall, setBudget(keys::memory::hostBudget, neighbours)));
}

void Executor::allocateBuffers(bool separately) {
  int64_t pinned = 0;
  if (separately) {
    for (const BufferInfo &buffer : program.buffers)
      (buffer.host ? pinned : allocated) += buffer.bytes;
  } else {
    allocated = program.arenaBytes;
    pinned = program.hostBytes;
  }
  checkFreeMemory(pinned, separately);
  // Let every rank check free memory before any allocates, or an allocation would be counted twice.
  peers.barrier();

  const auto allocate = [&](int64_t bytes, bool host) {
    return static_cast<char *>(host ? offloader->allocate(bytes) : owner->allocate(bytes));
  };
  char *arena = separately ? nullptr : allocate(allocated, false);
  char *hostArena = separately || !offloader ? nullptr : allocate(pinned, true);
  for (const BufferInfo &buffer : program.buffers)
    buffers.push_back(separately ? allocate(buffer.bytes, buffer.host)
                                 : (buffer.host ? hostArena : arena) + buffer.offset);
}

void Executor::prepare(Entry entry) {
  std::vector<Launch> &list = entries[static_cast<int>(entry)].launches;
  if (!list.empty())
    return;
  if (entry == Entry::Eval && !has(entry))
    throw InputError(
        strFormat("this executable only generates text, since it was compiled with '{}' "
                  "true and '{}' false; use gptc eval",
                  keys::compiler::generate, keys::compiler::backward));
  int64_t collectives = 0, transfers = 0, offloaded = 0;
  for (const LaunchInfo &launch : program.entries[static_cast<int>(entry)]) {
    const KernelInfo &info = program.kernels[launch.kernel];
    std::unique_ptr<Kernel> &kernel = kernels[launch.kernel];
    if (!kernel)
      kernel = info.make(*owner);
    const Call call = program.callOf(launch, operands,
                                     launch.workspace < 0 ? nullptr : buffers[launch.workspace]);
    kernel->prepare(call);
    list.push_back({info.name, kernel.get(), call, launch.awaited});
    collectives += info.isCollective();
    transfers += info.isCollective() ? launch.rows : 0;
    offloaded += info.isOffloaded();
  }
  if (communicator)
    communicator->reserve(collectives, transfers);
  if (offloader)
    offloader->reserve(offloaded);
}

void Executor::run(Entry entry) {
  const auto index = static_cast<int>(entry);
  EntryState &state = entries[index];
  const Job::Watch watch(peers);
  assert(state.launches.size() == program.entries[index].size() && "not prepared");
  if (recordingNotices && !profile && state.hasRun && !state.recording && !state.launches.empty())
    record(state);
  owner->beginRange(entryNames[index]);
  if (state.recording && !profile)
    state.recording->replay();
  else
    launchAll(state);
  owner->endRange();
  if (entry == Entry::Micro)
    owner->limitBacklog();
  state.hasRun = true;
  if (profile)
    profile->collect(entry);
}

void Executor::launchAll(const EntryState &entry) {
  for (const Launch &launch : entry.launches) {
    const Job::Watch watch(peers);
    if (profile)
      profile->mark();
    else
      awaitQueues(launch.awaited);
    owner->beginRange(launch.name);
    launch.kernel->run(launch.call);
    owner->endRange();
    // When profiling, wait for asynchronous work at once, or later launches would be charged for
    // it.
    if (profile)
      finishQueues();
    else if (communicator)
      communicator->poll();
  }
  finishQueues();
}

void Executor::awaitQueues(std::span<const int32_t> awaited) {
  for (const int32_t number : awaited.first(collectiveQueues))
    if (number)
      communicator->await(number);
  for (const int32_t number : awaited.subspan(collectiveQueues))
    if (number)
      offloader->await(number);
}

void Executor::finishQueues() {
  if (communicator)
    communicator->finish();
  if (offloader)
    offloader->finish();
}

void Executor::record(EntryState &entry) {
  try {
    entry.recording = gptc::record(*owner, [&] { launchAll(entry); });
    if (!entry.recording)
      recordingNotices = nullptr;
  } catch (const RunError &error) {
    // NCCL needs all ranks or none to replay a collective, and other ranks may have recorded it.
    if (communicator)
      throw RunError(
          strFormat("{}; set 'cuda.graphs' to false to train without graphs", error.what()));
    printTo(recordingNotices, "warning: kernels are launched one by one, which is slower: {}\n",
            error.what());
    recordingNotices = nullptr;
  }
}

Arithmetic Executor::arithmetic() const {
  return std::ranges::max(program.kernels, {}, &KernelInfo::arithmetic).arithmetic;
}

const StateInfo *Executor::findState(std::string_view name) const {
  const auto found = std::ranges::find(description.state, name, &StateInfo::name);
  return found == description.state.end() ? nullptr : &*found;
}

const StateInfo &Executor::state(std::string_view name) const {
  if (const StateInfo *found = findState(name))
    return *found;
  throw RunError(strFormat("the program has no state '{}'", name));
}

char *Executor::addressOf(const StateInfo &state) const {
  return buffers[state.buffer] + state.offset +
         program.mesh.index(state.shardAxes, peers.rank()) * state.shardStride;
}

void Executor::copyIn(const StateInfo &state, int64_t offset, const void *source, int64_t bytes) {
  const Job::Watch watch(peers);
  if (!state.host)
    return owner->upload(addressOf(state) + offset, source, bytes);
  owner->finish();
  std::copy_n(static_cast<const char *>(source), bytes, addressOf(state) + offset);
}

void Executor::copyOut(const StateInfo &state, int64_t offset, void *destination, int64_t bytes) {
  const Job::Watch watch(peers);
  if (!state.host)
    return owner->download(destination, addressOf(state) + offset, bytes);
  owner->finish();
  std::copy_n(addressOf(state) + offset, bytes, static_cast<char *>(destination));
}

void Executor::upload(const StateInfo &state, const void *source) {
  copyIn(state, 0, source, storedBytes(state));
}

void Executor::upload(const StateInfo &state, int64_t first, std::span<const float> source) {
  const int64_t size = elementBytes(state.type), bytes = std::ssize(source) * size;
  if (state.type == ElementType::F32)
    return copyIn(state, first * size, source.data(), bytes);
  std::vector<uint16_t> halves(source.size());
  std::ranges::transform(source, halves.begin(), [&](float x) { return toHalf(x, state.type); });
  copyIn(state, first * size, halves.data(), bytes);
}

void Executor::uploadWords(const StateInfo &state, int64_t first,
                           std::span<const uint32_t> source) {
  copyIn(state, first * int64_t{sizeof(uint32_t)}, source.data(),
         std::ssize(std::as_bytes(source)));
}

void Executor::download(const StateInfo &state, void *destination) {
  copyOut(state, 0, destination, storedBytes(state));
}

void Executor::download(const StateInfo &state, int64_t first, std::span<float> destination) {
  const int64_t size = elementBytes(state.type), bytes = std::ssize(destination) * size;
  if (state.type == ElementType::F32)
    return copyOut(state, first * size, destination.data(), bytes);
  std::vector<uint16_t> halves(destination.size());
  copyOut(state, first * size, halves.data(), bytes);
  std::ranges::transform(halves, destination.begin(),
                         [&](uint16_t bits) { return fromHalf(bits, state.type); });
}

void Executor::write(const StateInfo &scalar, double value) {
  const auto rounded = static_cast<float>(value);
  upload(scalar, &rounded);
}

double Executor::read(const StateInfo &scalar) {
  float value = 0;
  download(scalar, &value);
  return value;
}

std::map<std::string, int> Executor::kernelChoices() const {
  std::map<std::string, int> choices;
  for (size_t i = 0; i < kernels.size(); ++i)
    if (kernels[i])
      ++choices[strFormat("{}: {}", program.kernels[i].category, kernels[i]->describe())];
  return choices;
}

} // namespace gptc
