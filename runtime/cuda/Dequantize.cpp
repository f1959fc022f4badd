// Launches the expansion of NF4 weights.
#include "runtime/cuda/Dequantize.h"

#include "runtime/cuda/CudaDevice.h"
#include "support/contract/KernelShapes.h"

#include <algorithm>

namespace gptc::cuda {
namespace {

class Dequantize final : public Kernel {
public:
  Dequantize(CudaDevice &device, const DequantizeShape &shape,
             KernelEntry<DequantizeArguments> entry)
      : device(device), shape(shape), entry(entry) {
    device.load(entry.address, DequantizeArguments::sharedBytes);
  }

  void run(const Call &call) override {
    DequantizeArguments arguments{
        shape, call.rows, static_cast<const uint32_t *>(call.inputs[0]), call.outputs[0], {}};
    std::ranges::copy(nf4Values, arguments.values);
    device.launch(entry,
                  {ceilDiv(call.rows, DequantizeArguments::rowsPerBlock),
                   DequantizeArguments::threads, DequantizeArguments::sharedBytes},
                  arguments);
  }

  std::string describe() const override { return "NF4, expanded just before each product"; }

private:
  CudaDevice &device;
  DequantizeShape shape;
  KernelEntry<DequantizeArguments> entry;
};

} // namespace

std::unique_ptr<Kernel> createDequantize(Device &device, const DequantizeShape &shape,
                                         KernelEntry<DequantizeArguments> narrow,
                                         KernelEntry<DequantizeArguments> wide) {
  // Rows start at multiples of `packs` in their matrix, so a word then lies within one block.
  const bool wholeWords = (shape.packs | shape.first | shape.columns) % 8 == 0;
  return std::make_unique<Dequantize>(CudaDevice::from(device), shape, wholeWords ? wide : narrow);
}

} // namespace gptc::cuda
