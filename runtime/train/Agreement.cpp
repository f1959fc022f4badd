// Rank 0 broadcasts what it has, so a check costs no round trip.
#include "runtime/train/Agreement.h"

#include "support/ConfigKeys.h"
#include "support/Digest.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Format.h"

namespace gptc {

[[noreturn]] static void refuse(const std::string &what, const std::string &here,
                                const std::string &first) {
  throw InputError(concat(what, " is ", here, ", but on rank 0 it is ", first,
                          "; give every rank the same executable, arguments and files"));
}

static std::string print(const Digest &digest) { return concat(std::hex, digest.value()); }

std::string broadcastText(Job &job, std::string text) {
  int64_t size = std::ssize(text);
  job.broadcast(&size, sizeof size);
  text.resize(size);
  job.broadcast(text.data(), size);
  return text;
}

void requireSame(Job &job, const std::string &what, const std::string &value) {
  if (const std::string first = broadcastText(job, value); first != value)
    refuse(what, value, first);
}

void requireSameConfig(Job &job, const Config &config) {
  const Config first = Config::fromJson(broadcastText(job, config.toJson()), "rank 0");
  for (const Config::Difference &difference : config.differences(first)) {
    const std::string &key = difference.key;
    const bool local = key == "target.threads" ||
                       (findKey(key)->type.isPath() && config.has(key) && first.has(key));
    // A default that follows another key only repeats that key's difference.
    if (!local && !(config.isImplied(key) && first.isImplied(key)))
      refuse(concat("'", key, "'"), difference.here, difference.there);
  }
}

void requireSameProgram(Job &job, const Program &program) {
  for (int entry = 0; entry < entryCount; ++entry) {
    Digest collectives, kernels;
    for (const LaunchInfo &launch : program.entries[entry]) {
      const KernelInfo &kernel = program.kernels[launch.kernel];
      kernels.add(kernel.name).add(launch.rows);
      if (kernel.category != std::string_view("collective"))
        continue;
      collectives.add(kernel.name);
      for (const uint32_t count :
           program.immediates.subspan(launch.firstImmediate, 2 * launch.rows))
        collectives.add(count);
    }
    const std::string where = concat(" in '", entryNames[entry], "'");
    requireSame(job, "the digest of the sequence of collectives" + where, print(collectives));
    requireSame(job, "the digest of the kernels" + where, print(kernels));
  }
}

void requireSameFile(Job &job, const std::string &what, const std::filesystem::path &file) {
  constexpr size_t samples = 256, sampleBytes = 256;
  const MappedFile mapped(file);
  const std::string_view bytes = mapped.bytes();
  Digest digest;
  digest.add(bytes.size());
  for (size_t i = 0; i < samples; ++i)
    digest.add(bytes.substr(bytes.size() * i / samples, sampleBytes));
  requireSame(job, "the digest of " + what, print(digest));
}

} // namespace gptc
