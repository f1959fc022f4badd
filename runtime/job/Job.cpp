#include "runtime/job/Job.h"

#include <stdexcept>

namespace gptc {
namespace {

class LoneJob final : public Job {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  int localRank() const override { return 0; }
  void broadcast(void *, int64_t) override {}
  void sendToFirst(const void *, int64_t) override { refuse(); }
  void receive(int, void *, int64_t) override { refuse(); }

private:
  static void refuse() { throw std::logic_error("internal: a lone rank has nobody to talk to"); }
};

} // namespace

Job &Job::alone() {
  static LoneJob job;
  return job;
}

} // namespace gptc
