// The contract between generated source and the runtime: constant tables of buffers, kernels and
// launches. Generated source includes this file, so it stays light.
#pragma once

#include "runtime/core/Device.h"
#include "runtime/job/Fabric.h"
#include "support/contract/Pipeline.h"
#include "support/contract/Queues.h"

#include <span>

namespace gptc {

/// The arguments of one launch. An output may alias an input exactly.
struct Call {
  int64_t rows;
  const void *const *inputs;
  void *const *outputs;
  void *workspace;            ///< Uninitialised; null if none was planned.
  const uint32_t *immediates; ///< The bits of 32-bit integers and floats.

  /// Reads 64-bit immediate `index`, for a kernel whose immediates are (low, high) word pairs.
  int64_t wideImmediate(int64_t index) const {
    return int64_t{immediates[2 * index + 1]} << 32 | immediates[2 * index];
  }
};

class Kernel {
public:
  virtual ~Kernel() = default;

  /// Called for every launch of this kernel before any entry runs: the place to allocate and to
  /// plan.
  virtual void prepare(const Call &) {}
  /// Queues the work. Allocates no device memory, and on the CPU target nothing at all.
  virtual void run(const Call &call) = 0;
  /// Describes the implementation for the banner, after `prepare`: "cuBLASLt 13.1.0, bf16". Kernels
  /// with the same description share a line. A slow path says why it was taken.
  virtual std::string describe() const = 0;
};

std::unique_ptr<Kernel> makeCollective(Device &device, const CollectiveShape &shape);

struct KernelInfo {
  const char *name;
  /// "generated", "host", or a library kernel's kind, such as "matmul" or "collective".
  const char *category;
  std::unique_ptr<Kernel> (*make)(Device &);
  Arithmetic arithmetic = Arithmetic::Fp32;

  bool isCollective() const { return category == std::string_view("collective"); }
  /// A boundary is never made or run; see `TaskShape`.
  bool isBoundary() const { return category == std::string_view("boundary"); }
  bool isOffloaded() const {
    return category == std::string_view("transfer") || category == std::string_view("host");
  }
};

/// A range of bytes in an arena. Buffers that are never live together may overlap.
struct BufferInfo {
  int64_t offset, bytes;
  bool host = false;      ///< In the host's arena instead of the device's.
  int64_t slotStride = 0; ///< If a pipeline has one for each slot, the bytes between them.
};

struct OperandInfo {
  int32_t buffer;
  int64_t offset;          ///< Bytes into the buffer.
  int64_t shardStride = 0; ///< Extra offset in bytes, times the rank's index along `shardAxes`.
  Axes shardAxes = Axes::None;

  int64_t offsetOn(const Mesh &mesh, int rank) const {
    return offset + mesh.index(shardAxes, rank) * shardStride;
  }
};

struct LaunchInfo {
  int32_t kernel;
  int64_t rows;
  int32_t firstOperand; ///< In `Program::operands`: the inputs, then the outputs.
  int32_t inputs, outputs;
  int32_t workspace; ///< A buffer, or -1.
  int32_t firstImmediate;
  Work work = {};
  /// For each queue, the number of the last launch on it that must finish before this launch
  /// starts, or 0. An entry's collectives are numbered from 1 across the collective queues. Its
  /// transfers and host kernels are numbered from 1 across the offload queues. All of them finish
  /// by the end of the entry. In a pipeline, all this holds for each task.
  int32_t awaited[queueCount] = {};
};

/// A step is N-1 calls of `Micro` and one of `Last`, which also updates the weights and clears the
/// gradients. `Last` leaves the weights and optimizer slots unchanged if no target was counted or
/// the gradient's norm is not finite. `Init` needs the `random` input, and sets every state but the
/// inputs and the caches. `Refresh` makes the parameters' 16-bit copies, and must follow `Init` and
/// any upload of a parameter. Only a graph that makes its own targets has `CountTargets`. A program
/// with a key-value cache has `Prefill`, which adds a chunk of tokens to the cache, and `Decode`,
/// which adds one token and computes its logits. Any other program has `Logits`, unless it is a
/// pipeline. Every rank runs the same entries in the same order.
enum class Entry { Init, Micro, Last, Eval, Logits, Refresh, CountTargets, Prefill, Decode };
inline constexpr int entryCount = 9;
inline constexpr const char *entryNames[entryCount] = {
    "init", "micro", "last", "eval", "logits", "refresh", "count_targets", "prefill", "decode"};

struct Program {
  const char *config;   ///< `Config::toJson`
  const char *manifest; ///< `Manifest::toJson`
  std::unique_ptr<Device> (*makeDevice)(int localRank);
  int64_t arenaBytes;
  std::span<const BufferInfo> buffers;
  std::span<const KernelInfo> kernels;
  std::span<const OperandInfo> operands;
  std::span<const uint32_t> immediates;
  std::span<const LaunchInfo> entries[entryCount];
  Mesh mesh = {};
  const Fabric *fabric = nullptr; ///< Null if the mesh has one device.
  int64_t hostBytes = 0;          ///< Pinned host memory; 0 unless the program offloads.
  /// In a pipeline, this is one stage's program, and `stages` has them all.
  const Program *stages = nullptr;
  /// The tasks of `Micro` and `Last` for a whole step, and those of `Eval` for one micro-batch.
  std::span<const PipelineStep> stepSchedule = {}, evalSchedule = {};
  int32_t slots = 1;

  std::span<const Program> allStages() const {
    return {stages ? stages : this, static_cast<size_t>(mesh.pipeline)};
  }
  const Program &ofRank(int rank) const { return allStages()[mesh.stageOf(rank)]; }

  /// Builds a launch's arguments. `addresses` holds the address of each element of `operands`.
  Call callOf(const LaunchInfo &launch, std::span<void *const> addresses, void *workspace) const {
    void *const *inputs = addresses.data() + launch.firstOperand;
    return {launch.rows, inputs, inputs + launch.inputs, workspace,
            immediates.data() + launch.firstImmediate};
  }
};

/// Defined by the generated source.
const Program &compiledProgram();

} // namespace gptc
