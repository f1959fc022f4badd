#include "runtime/job/Job.h"

#include <stdexcept>

namespace gptc {
namespace {

class SingleProcessJob final : public Job {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  int localRank() const override { return 0; }
  void broadcast(void *, int64_t) override {}
  void sendToRoot(const void *, int64_t) override { refuse(); }
  void receive(int, void *, int64_t) override { refuse(); }

private:
  static void refuse() { throw std::logic_error("internal: a lone rank has nobody to talk to"); }
};

} // namespace

Job &Job::alone() {
  static SingleProcessJob job;
  return job;
}

} // namespace gptc
