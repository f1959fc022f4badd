// Presents a collective to the executor as one more kernel.
#include "runtime/core/Communicator.h"
#include "runtime/core/Program.h"

#include <vector>

namespace gptc {
namespace {

class CollectiveKernel final : public Kernel {
public:
  CollectiveKernel(Communicator &communicator, const CollectiveShape &shape)
      : communicator(communicator), shape(shape) {
    communicator.announce(shape);
  }

  void prepare(const Call &call) override { transfers.reserve(call.rows); }

  void run(const Call &call) override {
    transfers.clear();
    for (int64_t i = 0; i < call.rows; ++i)
      transfers.push_back({call.inputs[i], call.outputs[i], call.wideImmediate(i)});
    communicator.start(shape, transfers);
  }

  std::string describe() const override { return communicator.describe(); }

private:
  Communicator &communicator;
  CollectiveShape shape;
  std::vector<Transfer> transfers;
};

} // namespace

std::unique_ptr<Kernel> makeCollective(Device &device, const CollectiveShape &shape) {
  return std::make_unique<CollectiveKernel>(*device.communicator, shape);
}

} // namespace gptc
