// Launches the attention kernels.
#include "runtime/cuda/Attention.h"

#include "runtime/cuda/CudaDevice.h"

#include <cassert>

namespace gptc::cuda {
namespace {

class Attention final : public Kernel {
public:
  Attention(CudaDevice &device, const AttentionShape &shape, const AttentionPasses &passes)
      : device(device), shape(shape), passes(passes) {
    assert(shape.heads % shape.keyHeads == 0);
    if (shape.backward) {
      device.load(passes.queryGradient.entry.address, passes.queryGradient.sharedBytes);
      device.load(passes.keyValueGradient.entry.address, passes.keyValueGradient.sharedBytes);
    } else {
      device.load(passes.forward.entry.address, passes.forward.sharedBytes);
    }
  }

  void run(const Call &call) override {
    assert(call.rows % shape.sequence == 0);
    if (!shape.backward)
      return launch(passes.forward, call, shape.heads,
                    {call.outputs[0], static_cast<float *>(call.outputs[1])});
    const AttentionGradients gradients{
        .o = call.inputs[3],
        .gradO = call.inputs[5],
        .statistics = static_cast<const float *>(call.inputs[4]),
        .gradQ = call.outputs[0],
        .gradK = call.outputs[1],
        .gradV = call.outputs[2],
        .records = call.workspace,
        .sinkTerms = shape.sinks ? static_cast<float *>(call.outputs[3]) : nullptr};
    // The dQ kernel writes the per-query records that the dK/dV kernel reads.
    launch(passes.queryGradient, call, shape.heads, gradients);
    launch(passes.keyValueGradient, call, shape.keyHeads, gradients);
  }

  std::string describe() const override {
    return passes.description + (shape.documents ? "; within documents" : "") +
           (shape.window ? "; in a window of " + std::to_string(shape.window) : "");
  }

private:
  template <typename Results>
  void launch(const AttentionPass<Results> &pass, const Call &call, int64_t heads,
              const Results &results) const {
    const auto tiles = static_cast<int>(ceilDiv(shape.sequence, pass.ownRows));
    AttentionInputs inputs{
        shape, tiles, call.inputs[0], call.inputs[1], call.inputs[2], {}, {}, {}, {}, {}, {}};
    if (shape.sinks)
      inputs.sinks = call.inputs[shape.sinksInput()];
    if (shape.documents)
      inputs.documentStarts = static_cast<const int32_t *>(call.inputs[shape.tensorInputs()]);
    if (shape.dropout > 0) {
      inputs.randomKey = static_cast<const int32_t *>(call.inputs[shape.randomKeyInput()]);
      inputs.site = call.immediates[0];
    }
    const int64_t blocks = call.rows / shape.sequence * heads * tiles * pass.parts;
    device.launch(pass.entry, {blocks, pass.threads, pass.sharedBytes}, inputs, results);
  }

  CudaDevice &device;
  AttentionShape shape;
  AttentionPasses passes;
};

} // namespace

std::unique_ptr<Kernel> createAttention(Device &device, const AttentionShape &shape,
                                        const AttentionPasses &passes) {
  return std::make_unique<Attention>(CudaDevice::from(device), shape, passes);
}

int sharedBytesLimit(Device &device) {
  return static_cast<int>(CudaDevice::from(device).properties().sharedMemPerBlockOptin);
}

} // namespace gptc::cuda
