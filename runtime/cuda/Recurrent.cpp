// Launches the kernels that run along a sequence.
#include "runtime/cuda/Recurrent.h"

#include "runtime/cuda/CudaDevice.h"

namespace gptc::cuda {
namespace {

class CausalConvKernel final : public Kernel {
public:
  CausalConvKernel(CudaDevice &device, const CausalConvShape &shape, ConvEntry parts,
                   ConvEntry addParts)
      : device(device), shape(shape), parts(parts), addParts(addParts) {
    device.load(parts.address);
    device.load(addParts.address);
  }

  void run(const Call &call) override {
    const CausalConvOperands operands(shape, call);
    const int64_t strips = ceilDiv(shape.channels, convThreads);
    device.launch(parts, {ceilDiv(call.rows, convPartRows(shape)) * strips, convThreads}, operands);
    if (shape.weightGradient)
      device.launch(addParts, {strips, convThreads}, operands);
  }

  std::string describe() const override { return "a sliding window in each thread"; }

private:
  CudaDevice &device;
  CausalConvShape shape;
  ConvEntry parts, addParts;
};

class GatedDeltaRuleKernel final : public Kernel {
public:
  GatedDeltaRuleKernel(CudaDevice &device, const GatedDeltaRuleShape &shape,
                       std::initializer_list<DeltaStage> stages, int sharedBytes, bool tensorCores)
      : device(device), shape(shape), stages(stages), sharedBytes(sharedBytes),
        tensorCores(tensorCores) {
    for (const DeltaStage &stage : stages)
      device.load(stage.entry.address, sharedBytes);
  }

  void run(const Call &call) override {
    const DeltaArguments arguments{
        {shape, call}, CudaDeltaRecord(shape), static_cast<char *>(call.workspace)};
    for (const DeltaStage &stage : stages)
      device.launch(stage.entry,
                    {call.rows / shape.sequence * blocksOfSequence(stage.blocks),
                     DeltaArguments::threads, sharedBytes},
                    arguments);
  }

  std::string describe() const override {
    return tensorCores ? "chunks on tensor cores"
                       : "chunks without tensor cores, which need 16 bits and sm_80";
  }

private:
  int64_t blocksOfSequence(DeltaStage::Blocks blocks) const {
    constexpr int slab = GatedDeltaRuleShape::chunkRows;
    if (blocks == DeltaStage::Blocks::HeadChunks)
      return shape.heads * shape.chunks();
    if (blocks == DeltaStage::Blocks::HeadValueSlabs)
      return shape.heads * ceilDiv(shape.valueSize, slab);
    return shape.keyHeads * shape.chunks() * ceilDiv(shape.keySize, slab);
  }

  CudaDevice &device;
  GatedDeltaRuleShape shape;
  std::vector<DeltaStage> stages;
  int sharedBytes;
  bool tensorCores;
};

} // namespace

std::unique_ptr<Kernel> createCausalConv(Device &device, const CausalConvShape &shape,
                                         ConvEntry parts, ConvEntry addParts) {
  return std::make_unique<CausalConvKernel>(CudaDevice::from(device), shape, parts, addParts);
}

std::unique_ptr<Kernel> createGatedDeltaRule(Device &device, const GatedDeltaRuleShape &shape,
                                             std::initializer_list<DeltaStage> stages,
                                             int sharedBytes, bool tensorCores) {
  return std::make_unique<GatedDeltaRuleKernel>(CudaDevice::from(device), shape, stages,
                                                sharedBytes, tensorCores);
}

} // namespace gptc::cuda
