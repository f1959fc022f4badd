// Launches a grouped sum.
#include "runtime/cuda/GroupedSum.h"

#include "runtime/cuda/CudaDevice.h"

namespace gptc::cuda {
namespace {

int sharedBytesOf(const GroupedSumEntry &sum) {
  return GroupedSumArguments::threads * sum.lanes * static_cast<int>(sizeof(float));
}

class GroupedSum final : public Kernel {
public:
  GroupedSum(CudaDevice &device, const GroupedSumShape &shape, GroupedSumEntry narrow,
             GroupedSumEntry wide)
      : device(device), shape(shape), narrow(narrow), wide(wide) {
    for (const GroupedSumEntry &sum : {narrow, wide})
      device.load(sum.entry.address, sharedBytesOf(sum));
  }

  void run(const Call &call) override {
    const bool aligned =
        (shape.columns | shape.stride) % wide.lanes == 0 && isAligned16(call.inputs[0]);
    const GroupedSumEntry &sum = aligned ? wide : narrow;
    const auto strips = static_cast<int>(ceilDiv(shape.columns, GroupedSumArguments::stripColumns));
    device.launch(sum.entry,
                  {shape.experts * strips, GroupedSumArguments::threads, sharedBytesOf(sum)},
                  {shape, strips, call.inputs[0], static_cast<const int32_t *>(call.inputs[1]),
                   static_cast<float *>(call.outputs[0])});
  }

  std::string describe() const override { return "a block for each expert and strip of columns"; }

private:
  CudaDevice &device;
  GroupedSumShape shape;
  GroupedSumEntry narrow, wide;
};

} // namespace

std::unique_ptr<Kernel> createGroupedSum(Device &device, const GroupedSumShape &shape,
                                         GroupedSumEntry narrow, GroupedSumEntry wide) {
  return std::make_unique<GroupedSum>(CudaDevice::from(device), shape, narrow, wide);
}

} // namespace gptc::cuda
