// Launches the attention kernels.
#include "runtime/cuda/Attention.h"

#include "runtime/cuda/CudaDevice.h"

#include <cassert>

namespace gptc::cuda {
namespace {

const float *input(const Call &call, int index) {
  return static_cast<const float *>(call.inputs[index]);
}
float *output(const Call &call, int index) { return static_cast<float *>(call.outputs[index]); }

class Attention final : public Kernel {
public:
  Attention(CudaDevice &device, const AttentionShape &shape, const AttentionEntries &entries)
      : device(device), shape(shape), entries(entries),
        tiles(static_cast<int>(ceilDiv(shape.sequence, attentionTile))) {
    assert(shape.heads % shape.keyHeads == 0);
    if (shape.backward) {
      device.load(entries.queryGradient.address, entries.sharedBytes);
      device.load(entries.keyValueGradient.address, entries.sharedBytes);
    } else {
      device.load(entries.forward.address, entries.sharedBytes);
    }
  }

  void run(const Call &call) override {
    assert(call.rows % shape.sequence == 0);
    const AttentionInputs inputs = inputsOf(call);
    if (!shape.backward) {
      device.launch(entries.forward, gridOver(call, shape.heads), inputs,
                    {output(call, 0), output(call, 1)});
      return;
    }
    const AttentionGradients gradients{.o = input(call, 3),
                                       .statistics = input(call, 4),
                                       .gradO = input(call, 5),
                                       .gradQ = output(call, 0),
                                       .gradK = output(call, 1),
                                       .gradV = output(call, 2),
                                       .deltas = static_cast<float *>(call.workspace)};
    // The first kernel leaves the deltas for the second.
    device.launch(entries.queryGradient, gridOver(call, shape.heads), inputs, gradients);
    device.launch(entries.keyValueGradient, gridOver(call, shape.keyHeads), inputs, gradients);
  }

  std::string describe() const override {
    const std::string side = std::to_string(attentionTile);
    return "causal tiles of " + side + " x " + side + ", fp32 without tensor cores";
  }

private:
  AttentionInputs inputsOf(const Call &call) const {
    AttentionInputs inputs{shape, tiles, input(call, 0), input(call, 1), input(call, 2), {}, {}};
    if (shape.dropout > 0) {
      inputs.randomKey = static_cast<const int32_t *>(call.inputs[shape.backward ? 6 : 3]);
      inputs.site = call.immediates[0];
    }
    return inputs;
  }

  LaunchShape gridOver(const Call &call, int64_t heads) const {
    return {call.rows / shape.sequence * heads * tiles, attentionThreads, entries.sharedBytes};
  }

  CudaDevice &device;
  AttentionShape shape;
  AttentionEntries entries;
  int tiles;
};

} // namespace

std::unique_ptr<Kernel> createAttention(Device &device, const AttentionShape &shape,
                                        const AttentionEntries &entries) {
  return std::make_unique<Attention>(CudaDevice::from(device), shape, entries);
}

} // namespace gptc::cuda
