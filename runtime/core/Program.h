// The contract between generated source and the runtime: constant tables of buffers, kernels and
// launches. Generated source includes this file, so it stays light.
#pragma once

#include "runtime/core/Device.h"
#include "runtime/job/Fabric.h"
#include "support/contract/Queues.h"

#include <span>

namespace gptc {

/// The arguments of one launch. An output may be the very memory of an input.
struct Call {
  int64_t rows;
  const void *const *inputs;
  void *const *outputs;
  void *workspace;            ///< Uninitialised; null if none was planned.
  const uint32_t *immediates; ///< The bits of 32-bit integers and floats.

  /// For a kernel whose immediates are pairs of a low and a high word.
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
  /// Queues the work. Allocates nothing.
  virtual void run(const Call &call) = 0;
  /// The implementation, for the banner, after `prepare`: "cuBLASLt 13.1.0, bf16". Kernels that
  /// give the same words share a line. A slow path says why it was taken.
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
  bool isOffloaded() const {
    return category == std::string_view("transfer") || category == std::string_view("host");
  }
};

/// Bytes of an arena. Buffers that are never live together may overlap.
struct BufferInfo {
  int64_t offset, bytes;
  bool host = false; ///< In the host's arena instead of the device's.
};

struct OperandInfo {
  int32_t buffer;
  int64_t offset;          ///< Bytes into the buffer.
  int64_t shardStride = 0; ///< And this many more for each step along the data axis.
};

struct LaunchInfo {
  int32_t kernel;
  int64_t rows;
  int32_t firstOperand; ///< In `Program::operands`: the inputs, then the outputs.
  int32_t inputs, outputs;
  int32_t workspace; ///< A buffer, or -1.
  int32_t firstImmediate;
  Work work = {};
  /// For each queue, the last of its launches that must be done first, or 0. An entry's collectives
  /// are counted from 1 over their queues, and its transfers and host kernels likewise over theirs.
  /// All are done by the entry's end.
  int32_t awaited[queueCount] = {};
};

/// A step is N-1 calls of `Micro` and one of `Last`, which also updates the weights and clears the
/// gradients. It leaves the weights and moments alone if no target was counted or the gradient's
/// norm is not finite. `Init` needs the `random` input, and sets every state but the inputs.
/// `Refresh` makes the parameters' 16-bit copies, and must follow `Init` and any upload of a
/// parameter. Only a graph that makes its own targets has `CountTargets`. Every rank runs the same
/// entries in the same order.
enum class Entry { Init, Micro, Last, Eval, Logits, Refresh, CountTargets };
inline constexpr int entryCount = 7;
inline constexpr const char *entryNames[entryCount] = {"init",   "micro",   "last",         "eval",
                                                       "logits", "refresh", "count_targets"};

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
  int64_t hostBytes = 0;          ///< Of pinned memory; 0 unless the program offloads.

  /// `addresses` has one for each of `operands`.
  Call callOf(const LaunchInfo &launch, std::span<void *const> addresses, void *workspace) const {
    void *const *inputs = addresses.data() + launch.firstOperand;
    return {launch.rows, inputs, inputs + launch.inputs, workspace,
            immediates.data() + launch.firstImmediate};
  }
};

/// Defined by the generated source.
const Program &compiledProgram();

} // namespace gptc
