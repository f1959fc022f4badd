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

static Manifest manifestOf(const Program &program, int rank) {
  if (!program.stages)
    return Manifest::fromJson(program.manifest);
  std::vector<Manifest> stages;
  for (const Program &stage : program.allStages())
    stages.push_back(Manifest::fromJson(stage.manifest));
  return Manifest::join(std::move(stages), program.mesh.stageOf(rank));
}

Executor::Executor(const Program &whole, bool separateBuffers, Job &job, TrialResults trials)
    : program(whole.ofRank(job.rank())), peers(job), trialResults(std::move(trials)),
      owner(program.makeDevice(job.localRank())), description(manifestOf(whole, job.rank())),
      buffers(program.slots), operands(program.slots), kernels(program.kernels.size()) {
  owner->trials = &trialResults;
  // Connect first, so that the free-memory check accounts for the communication library's buffers.
  if (program.fabric) {
    communicator = program.fabric->connect(*owner, job, program.mesh);
    owner->communicator = communicator.get();
    for (size_t index = 0; index < kernels.size(); ++index)
      if (program.kernels[index].isCollective())
        kernels[index] = program.kernels[index].make(*owner);
    communicator->connectPeers();
  }
  if (program.hostBytes > 0) {
    offloader = owner->makeOffloader();
    assert(offloader && "only a GPU's program has a host arena");
    owner->offloader = offloader.get();
  }
  allocateBuffers(separateBuffers);
  for (int slot = 0; slot < program.slots; ++slot)
    for (const OperandInfo &operand : program.operands)
      operands[slot].push_back(buffers[slot][operand.buffer] +
                               operand.offsetOn(program.mesh, job.rank()));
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
      (buffer.host ? pinned : allocated) += buffer.bytes * (buffer.slotStride ? program.slots : 1);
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
  for (const BufferInfo &buffer : program.buffers) {
    for (int slot = 0; slot < program.slots; ++slot) {
      char *const own = buffer.host ? hostArena : arena;
      buffers[slot].push_back(slot > 0 && !buffer.slotStride ? buffers[0].back()
                              : separately ? allocate(buffer.bytes, buffer.host)
                                           : own + buffer.offset + slot * buffer.slotStride);
    }
  }
}

void Executor::prepare(Entry entry) {
  std::vector<Task> &tasks = entries[static_cast<int>(entry)];
  if (!tasks.empty())
    return;
  if (entry == Entry::Logits && program.stages)
    throw InputError("this executable is a pipeline, which cannot generate text; use gptc sample");
  if (entry == Entry::Eval && !has(entry))
    throw InputError(
        strFormat("this executable only generates text, since it was compiled with '{}' "
                  "true and '{}' false; use gptc eval",
                  keys::compiler::generate, keys::compiler::backward));
  const std::span<const LaunchInfo> table = program.entries[static_cast<int>(entry)];
  const auto isBoundary = [&](const LaunchInfo &launch) {
    return program.kernels[launch.kernel].isBoundary();
  };
  if (table.empty() || !isBoundary(table.front())) {
    tasks.push_back(prepareTask(table, 0));
    return;
  }
  for (auto first = table.begin(), end = first; first != table.end(); first = end) {
    end = std::find_if(first + 1, table.end(), isBoundary);
    for (int slot = 0; slot < program.slots; ++slot) {
      Task &task = tasks.emplace_back(prepareTask({first + 1, end}, slot));
      task.received = buffersOf(*first, slot, Direction::Receive);
      if (end != table.end())
        task.sent = buffersOf(*end, slot, Direction::Send);
    }
  }
}

std::vector<DeviceBytes> Executor::buffersOf(const LaunchInfo &boundary, int slot,
                                             Direction direction) {
  const Call call = program.callOf(boundary, operands[slot], nullptr);
  const bool sends = direction == Direction::Send;
  std::vector<DeviceBytes> found;
  for (int operand = sends ? 0 : boundary.inputs;
       operand < boundary.inputs + (sends ? 0 : boundary.outputs); ++operand)
    found.emplace_back(static_cast<std::byte *>(operands[slot][boundary.firstOperand + operand]),
                       call.wideImmediate(operand));
  return found;
}

std::span<const DeviceBytes> Executor::messageOf(Entry entry, int task, int slot,
                                                 Direction direction) const {
  const Task &found = entries[static_cast<int>(entry)][task * program.slots + slot];
  return direction == Direction::Send ? found.sent : found.received;
}

Executor::Task Executor::prepareTask(std::span<const LaunchInfo> table, int slot) {
  Task task;
  task.table = table;
  int64_t collectives = 0, transfers = 0, offloaded = 0;
  for (const LaunchInfo &launch : table) {
    const KernelInfo &info = program.kernels[launch.kernel];
    std::unique_ptr<Kernel> &kernel = kernels[launch.kernel];
    if (!kernel)
      kernel = info.make(*owner);
    const Call call = program.callOf(
        launch, operands[slot], launch.workspace < 0 ? nullptr : buffers[slot][launch.workspace]);
    kernel->prepare(call);
    task.launches.push_back({info.name, kernel.get(), call, launch.awaited});
    collectives += info.isCollective();
    transfers += info.isCollective() ? launch.rows : 0;
    offloaded += info.isOffloaded();
  }
  if (communicator)
    communicator->reserve(collectives, transfers);
  if (offloader)
    offloader->reserve(offloaded);
  return task;
}

void Executor::run(Entry entry, int task, int slot) {
  const auto index = static_cast<int>(entry);
  if (!has(entry))
    return;
  assert(!entries[index].empty() && "not prepared");
  Task &state = entries[index][task * program.slots + slot];
  const Job::Watch watch(peers);
  if (recordingNotices && !profile && state.hasRun && !state.recording && !state.launches.empty())
    record(state);
  owner->beginRange(entryNames[index]);
  if (state.recording && !profile)
    state.recording->replay();
  else
    launchAll(state);
  owner->endRange();
  if (entry == Entry::Micro && !program.stages)
    owner->limitBacklog();
  state.hasRun = true;
  if (profile)
    profile->collect(entry, state.table);
}

void Executor::launchAll(const Task &task) {
  for (const Launch &launch : task.launches) {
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

void Executor::record(Task &task) {
  try {
    task.recording = gptc::record(*owner, [&] { launchAll(task); });
    if (!task.recording)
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
  return buffers[0][state.buffer] + state.offset +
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
