// Launches the cast to FP8.
#include "runtime/cuda/Quantize.h"

#include "runtime/cuda/CudaDevice.h"

namespace gptc::cuda {
namespace {

class Quantize final : public Kernel {
public:
  Quantize(CudaDevice &device, const QuantizeShape &shape, KernelEntry<QuantizeArguments> entry)
      : device(device), shape(shape), entry(entry) {
    device.load(entry.address, QuantizeArguments::sharedBytes);
  }

  void run(const Call &call) override {
    void *const *output = call.outputs;
    const auto next = [&](bool present) { return present ? *output++ : nullptr; };
    const QuantizeArguments arguments{
        shape,
        call.rows,
        call.inputs[0],
        static_cast<const float *>(shape.casts() ? call.inputs[1] : nullptr),
        static_cast<uint8_t *>(next(shape.straight)),
        static_cast<uint8_t *>(next(shape.transposed)),
        static_cast<float *>(next(shape.casts()))};
    constexpr int side = QuantizeArguments::side;
    device.launch(entry,
                  {ceilDiv(call.rows, side) * ceilDiv(shape.columns, side),
                   QuantizeArguments::threads,
                   shape.transposed ? QuantizeArguments::sharedBytes : 0},
                  arguments);
  }

  std::string describe() const override {
    return shape.casts() ? "to FP8, with one scale for each tensor" : "transposing FP8 weights";
  }

private:
  CudaDevice &device;
  QuantizeShape shape;
  KernelEntry<QuantizeArguments> entry;
};

} // namespace

std::unique_ptr<Kernel> createQuantize(Device &device, const QuantizeShape &shape,
                                       KernelEntry<QuantizeArguments> entry) {
  return std::make_unique<Quantize>(CudaDevice::from(device), shape, entry);
}

} // namespace gptc::cuda
