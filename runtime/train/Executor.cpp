// Turns a program's constant tables into launches with real pointers.
#include "runtime/train/Executor.h"

#include "runtime/train/Profile.h"
#include "support/Error.h"
#include "support/Format.h"

#include <algorithm>
#include <cassert>

namespace gptc {

int64_t storedBytes(const StateInfo &state) {
  int64_t bytes = elementBytes(state.type);
  for (const int64_t size : state.storedShape)
    bytes *= size;
  return bytes;
}

Executor::Executor(const Program &program, bool separateBuffers, Job &job)
    : program(program), peers(job), owner(program.makeDevice(job.localRank())),
      description(Manifest::fromJson(program.manifest)), kernels(program.kernels.size()) {
  // A library's own buffers come first, so that the check of free memory sees them.
  if (program.fabric) {
    communicator = program.fabric->connect(*owner, job, program.mesh);
    owner->communicator = communicator.get();
  }
  allocateBuffers(separateBuffers);
  const int shard = program.mesh.index(Axis::Data, job.rank());
  for (const OperandInfo &operand : program.operands)
    operands.push_back(buffers[operand.buffer] + operand.offset + shard * operand.shardStride);
}

void Executor::allocateBuffers(bool separately) {
  if (separately)
    for (const BufferInfo &buffer : program.buffers)
      allocated += buffer.bytes;
  else
    allocated = program.arenaBytes;
  if (const int64_t free = owner->freeBytes(); allocated > free)
    throw InputError(concat(
        "the model is too large for memory: it needs ", formatBytes(allocated), ", and ",
        formatBytes(free), " is free; ", separately ? "turn 'debug.separate_buffers' off, " : "",
        "set 'memory.budget' to what is free, lower 'train.micro_batch' or 'memory.loss_chunk',"
        " or shrink the model"));

  const auto allocate = [&](int64_t bytes) { return static_cast<char *>(owner->allocate(bytes)); };
  char *arena = separately ? nullptr : allocate(program.arenaBytes);
  for (const BufferInfo &buffer : program.buffers)
    buffers.push_back(separately ? allocate(buffer.bytes) : arena + buffer.offset);
}

void Executor::prepare(Entry entry) {
  std::vector<Launch> &list = entries[static_cast<int>(entry)].launches;
  if (!list.empty())
    return;
  int64_t collectives = 0, transfers = 0;
  for (const LaunchInfo &launch : program.entries[static_cast<int>(entry)]) {
    std::unique_ptr<Kernel> &kernel = kernels[launch.kernel];
    if (!kernel)
      kernel = program.kernels[launch.kernel].make(*owner);
    void *const *inputs = operands.data() + launch.firstOperand;
    const Call call{launch.rows, inputs, inputs + launch.inputs,
                    launch.workspace < 0 ? nullptr : buffers[launch.workspace],
                    program.immediates.data() + launch.firstImmediate};
    kernel->prepare(call);
    list.push_back({program.kernels[launch.kernel].name, kernel.get(), call, launch.awaited});
    if (program.kernels[launch.kernel].category == std::string_view("collective")) {
      ++collectives;
      transfers += launch.rows;
    }
  }
  if (communicator)
    communicator->reserve(collectives, transfers);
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
    for (const int32_t number : launch.awaited)
      if (number && !profile)
        communicator->await(number);
    owner->beginRange(launch.name);
    launch.kernel->run(launch.call);
    owner->endRange();
    // A profile finishes each collective at once, or its time would be charged to other launches.
    if (communicator)
      profile ? communicator->finish() : communicator->poll();
  }
  if (communicator)
    communicator->finish();
}

void Executor::record(EntryState &entry) {
  try {
    if (!owner->beginRecording()) {
      recordingNotices = nullptr;
      return;
    }
    std::exception_ptr failure;
    try {
      launchAll(entry);
    } catch (const RunError &) {
      failure = std::current_exception(); // Even a spoilt recording must be ended.
    }
    std::unique_ptr<Recording> recording = owner->endRecording();
    if (failure)
      std::rethrow_exception(failure);
    entry.recording = std::move(recording);
  } catch (const RunError &error) {
    // NCCL needs all ranks to replay a collective or none, and the others may have succeeded.
    if (communicator)
      throw RunError(concat(error.what(), "; set 'cuda.graphs' to false to train without graphs"));
    std::fprintf(recordingNotices,
                 "warning: kernels are launched one by one, which is slower: %s\n", error.what());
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
  throw RunError(concat("the program has no state '", name, "'"));
}

char *Executor::addressOf(const StateInfo &state) const {
  return buffers[state.buffer] + state.offset +
         program.mesh.index(Axis::Data, peers.rank()) * state.shardStride;
}

void Executor::upload(const StateInfo &state, const void *source) {
  const Job::Watch watch(peers);
  owner->upload(addressOf(state), source, storedBytes(state));
}

void Executor::upload(const StateInfo &state, int64_t first, std::span<const float> source) {
  const Job::Watch watch(peers);
  owner->upload(addressOf(state) + first * sizeof(float), source.data(),
                static_cast<int64_t>(source.size_bytes()));
}

void Executor::download(const StateInfo &state, void *destination) {
  const Job::Watch watch(peers);
  owner->download(destination, addressOf(state), storedBytes(state));
}

void Executor::download(const StateInfo &state, int64_t first, std::span<float> destination) {
  const Job::Watch watch(peers);
  owner->download(destination.data(), addressOf(state) + first * sizeof(float),
                  static_cast<int64_t>(destination.size_bytes()));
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
      ++choices[concat(program.kernels[i].category, ": ", kernels[i]->describe())];
  return choices;
}

} // namespace gptc
