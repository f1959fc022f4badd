// The contract between generated source and the runtime: constant tables of buffers, kernels and
// launches. Generated source includes this file, so it stays light.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace gptc {

/// The memory and the queue of work of a CPU or a GPU. Failures throw `RunError`.
class Device {
public:
  virtual ~Device() = default;

  /// For the banner: "Intel Xeon, 2 threads, 16-float vectors".
  virtual std::string describe() const = 0;
  /// The peak fp32 rate, or 0 if it is unknown.
  virtual double peakFlops() const = 0;
  virtual int64_t freeBytes() const = 0;
  /// As the driver or the operating system reports it. Allocates nothing.
  virtual int64_t usedBytes() const = 0;

  /// Uninitialised memory, aligned to `bufferAlignment`, that lives as long as the device.
  virtual void *allocate(int64_t bytes) = 0;
  /// Copies after the work queued so far. `source` may be reused on return.
  virtual void upload(void *destination, const void *source, int64_t bytes) = 0;
  /// Waits for the work queued so far, then copies.
  virtual void download(void *destination, const void *source, int64_t bytes) = 0;
};

/// The arguments of one launch. An output may be the very memory of an input.
struct Call {
  int64_t rows;
  const void *const *inputs;
  void *const *outputs;
  void *workspace;            ///< Uninitialised; null if none was planned.
  const uint32_t *immediates; ///< The bits of 32-bit integers and floats.
};

class Kernel {
public:
  virtual ~Kernel() = default;

  /// Called for every launch of this kernel before any runs: the place to allocate and to plan.
  virtual void prepare(const Call &) {}
  /// Queues the work. Allocates nothing.
  virtual void run(const Call &call) = 0;
  /// The implementation, for the banner, after `prepare`: "oneDNN 2.6.3 brgemm". Kernels that
  /// give the same words share a line. A slow path says why it was taken.
  virtual std::string describe() const = 0;
};

struct KernelInfo {
  const char *name;
  const char *category; ///< "generated", "matmul", "attention" or "scatter".
  std::unique_ptr<Kernel> (*make)(Device &);
};

/// Bytes of the arena. Buffers that are never live together may overlap.
struct BufferInfo {
  int64_t offset, bytes;
};

struct OperandInfo {
  int32_t buffer;
  int64_t offset; ///< Bytes into the buffer.
};

struct LaunchInfo {
  int32_t kernel;
  int64_t rows;
  int32_t firstOperand; ///< In `Program::operands`: the inputs, then the outputs.
  int32_t inputs, outputs;
  int32_t workspace; ///< A buffer, or -1.
  int32_t firstImmediate;
};

/// A step is N-1 calls of `Micro` and one of `Last`, which also updates the weights and clears the
/// gradients. It leaves the weights and moments alone if no target was counted or the gradient's
/// norm is not finite. `Init` needs the `random` input, and sets every state but the inputs.
enum class Entry { Init, Micro, Last, Eval, Logits };
inline constexpr int entryCount = 5;

struct Program {
  const char *config;   ///< `Config::toJson`
  const char *manifest; ///< `Manifest::toJson`
  std::unique_ptr<Device> (*makeDevice)();
  int64_t arenaBytes;
  std::span<const BufferInfo> buffers;
  std::span<const KernelInfo> kernels;
  std::span<const OperandInfo> operands;
  std::span<const uint32_t> immediates;
  std::span<const LaunchInfo> entries[entryCount];
};

/// Defined by the generated source.
const Program &compiledProgram();

} // namespace gptc
