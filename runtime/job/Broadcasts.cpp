#include "runtime/job/Broadcasts.h"

namespace gptc {

std::string firstFailure(Job &job, const std::function<void()> &work) {
  std::string failure;
  try {
    work();
  } catch (const std::exception &error) {
    failure = error.what();
  }
  const int64_t ownSize = std::ssize(failure);
  job.collect(ownSize, [&](int rank, int64_t size) {
    std::string theirs(size, '\0');
    if (rank != 0)
      job.receive(rank, theirs.data(), size);
    if (failure.empty())
      failure = theirs;
  });
  if (job.rank() != 0)
    job.sendToRoot(failure.data(), ownSize);
  return broadcastList(job, failure);
}

} // namespace gptc
