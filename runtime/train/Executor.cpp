// Turns a program's constant tables into launches with real pointers.
#include "runtime/train/Executor.h"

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

Executor::Executor(const Program &program, bool separateBuffers)
    : program(program), owner(program.makeDevice()),
      description(Manifest::fromJson(program.manifest)), kernels(program.kernels.size()) {
  allocateBuffers(separateBuffers);
  for (const OperandInfo &operand : program.operands)
    operands.push_back(buffers[operand.buffer] + operand.offset);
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
  std::vector<Launch> &list = launches[static_cast<int>(entry)];
  if (!list.empty())
    return;
  for (const LaunchInfo &launch : program.entries[static_cast<int>(entry)]) {
    std::unique_ptr<Kernel> &kernel = kernels[launch.kernel];
    if (!kernel)
      kernel = program.kernels[launch.kernel].make(*owner);
    void *const *inputs = operands.data() + launch.firstOperand;
    const Call call{launch.rows, inputs, inputs + launch.inputs,
                    launch.workspace < 0 ? nullptr : buffers[launch.workspace],
                    program.immediates.data() + launch.firstImmediate};
    kernel->prepare(call);
    list.push_back({kernel.get(), call});
  }
}

void Executor::run(Entry entry) {
  const std::vector<Launch> &list = launches[static_cast<int>(entry)];
  assert(list.size() == program.entries[static_cast<int>(entry)].size() && "not prepared");
  for (const Launch &launch : list)
    launch.kernel->run(launch.call);
}

const StateInfo &Executor::state(std::string_view name) const {
  const auto found = std::ranges::find(description.state, name, &StateInfo::name);
  if (found == description.state.end())
    throw RunError(concat("the program has no state '", name, "'"));
  return *found;
}

void Executor::upload(const StateInfo &state, const void *source) {
  owner->upload(buffers[state.buffer] + state.offset, source, storedBytes(state));
}

void Executor::download(const StateInfo &state, void *destination) {
  owner->download(destination, buffers[state.buffer] + state.offset, storedBytes(state));
}

void Executor::download(const StateInfo &state, int64_t first, std::span<float> destination) {
  owner->download(destination.data(), buffers[state.buffer] + state.offset + first * sizeof(float),
                  static_cast<int64_t>(destination.size_bytes()));
}

std::map<std::string, int> Executor::kernelChoices() const {
  std::map<std::string, int> choices;
  for (size_t i = 0; i < kernels.size(); ++i)
    if (kernels[i])
      ++choices[concat(program.kernels[i].category, ": ", kernels[i]->describe())];
  return choices;
}

} // namespace gptc
