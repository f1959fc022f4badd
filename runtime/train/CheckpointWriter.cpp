// Each rank writes its pieces into a draft folder. Once all have, rank 0 adds the index and commits
// the folder. Either phase may run on a thread, which never talks to other ranks: they agree on
// each phase's end between steps.
#include "runtime/train/CheckpointWriter.h"

#include "runtime/job/Broadcasts.h"
#include "runtime/train/RunBase.h"
#include "support/base/Format.h"
#include "support/run/SourceFiles.h"
#include "support/system/Machine.h"
#include "support/weights/RunFolder.h"

#include <ranges>

namespace gptc {

namespace fs = std::filesystem;

SaveMode SaveMode::choose(Executor &executor, const Config &config) {
  if (!config[keys::checkpoint::enabled])
    return {false, "nothing: 'checkpoint.enabled' is false, so the weights will be lost"};
  const bool open = config.is(keys::checkpoint::background, "auto");
  if (!open && !config[keys::checkpoint::background])
    return {false, "pauses training, as 'checkpoint.background' is false"};

  const Manifest &manifest = executor.manifest();
  const std::string copy = "a copy of " + formatBytes(manifest.checkpointCopyBytes);
  const std::string obstacle = firstFailure(executor.job(), [&] {
    // The CPU has not touched its scratch memory yet, so that still counts as free.
    const int64_t needed = manifest.checkpointCopyBytes +
                           (executor.device().sharesMemory() ? manifest.memory.scratch : 0);
    if (!manifest.checkpointCopyFits)
      throw InputError("the budget has no room for " + copy);
    if (needed * executor.ranksOnMachine() > availableMemoryBytes())
      throw InputError("the host's free memory has no room for " + copy);
  });
  if (obstacle.empty())
    return {true, strFormat("in the background, from {} in host memory", copy)};
  if (!open)
    throw InputError(
        strFormat("'checkpoint.background' is true, but {}; set it to auto", obstacle));
  return {false, "pauses training, as " + obstacle};
}

CheckpointWriter::CheckpointWriter(Executor &executor, Run run, const SaveMode &mode,
                                   double bestLoss)
    : executor(executor), run(std::move(run)), store(this->run.folder), background(mode.background),
      bestLoss(bestLoss) {
  const Manifest &manifest = executor.manifest();
  shards.emplace_back(executor, Checkpoint::weights, savedTensors(manifest, this->run.base),
                      background);
  for (const std::string &slot : manifest.slots())
    shards.emplace_back(executor, slot, slotTensors(manifest, slot), background);
}

bool CheckpointWriter::takeIfBest(double validationLoss) {
  bool better = validationLoss < bestLoss;
  executor.job().broadcast(&better, sizeof better);
  if (better)
    bestLoss = validationLoss;
  return better;
}

void CheckpointWriter::save(const Request &request) {
  finish();
  sinceStart = {};
  requireLock();
  drafts.clear();
  const auto add = [&](Kind kind) -> Checkpoint & {
    Checkpoint &checkpoint = drafts.emplace_back(kind, Checkpoint()).second;
    checkpoint.position = request.position;
    checkpoint.folder = store.draft(kind, request.position.steps);
    return checkpoint;
  };
  if (request.validationLoss)
    add(Kind::Best).validationLoss = request.validationLoss;
  if (request.lossScale)
    add(Kind::Step).lossScale = *request.lossScale;

  fromCopy = background && !request.waits;
  if (fromCopy)
    for (CheckpointShard &shard : std::span(shards).first(request.lossScale ? shards.size() : 1))
      shard.takeCopy();
  begin(Phase::Writing, [this] { writeShares(); });
  // Files that are not on disk by now stay a draft for a whole step, which may take hours.
  constexpr double patience = 0.01;
  pending.wait_for(std::chrono::duration<double>(patience * request.stepSeconds));
  waitSeconds += sinceStart.seconds();
  advance(/*waits=*/!fromCopy);
}

void CheckpointWriter::begin(Phase next, std::function<void()> work) {
  phase = next;
  pending = std::async(fromCopy ? std::launch::async : std::launch::deferred, std::move(work));
}

void CheckpointWriter::advance(bool waits) {
  if (phase == Phase::Idle)
    return;
  const Stopwatch waiting;
  while (phase != Phase::Idle && (waits || allRanksAreDone())) {
    const Phase ended = std::exchange(phase, Phase::Idle);
    if (const std::string cause = firstFailure(executor.job(), [&] { pending.get(); });
        !cause.empty())
      fail(cause);
    if (ended == Phase::Writing) {
      requireLock();
      for (auto &[kind, checkpoint] : drafts)
        collectFiles(checkpoint);
      begin(Phase::Committing, [this] {
        for (auto &[kind, checkpoint] : drafts)
          if (executor.job().rank() == 0)
            commit(kind, checkpoint);
      });
    } else if (const auto &[kind, checkpoint] = drafts.back(); kind == Kind::Step && afterCommit) {
      const int64_t step = checkpoint.position.steps;
      afterCommit(step, store.path(kind, step), sinceStart.seconds());
    }
  }
  waitSeconds += waiting.seconds();
}

bool CheckpointWriter::allRanksAreDone() const {
  Job &job = executor.job();
  bool done = pending.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  job.collect(done, [&](int, bool theirs) { done &= theirs; });
  job.broadcast(&done, sizeof done);
  return done;
}

void CheckpointWriter::requireLock() const {
  if (const std::string lost = firstFailure(executor.job(), [&] { run.lock.requireHeld(); });
      !lost.empty())
    throw RunError(lost);
}

void CheckpointWriter::fail(const std::string &cause) {
  if (executor.job().rank() == 0)
    store.removeDrafts();
  executor.job().barrier();
  const auto &[kind, checkpoint] = drafts.back();
  const std::vector<int64_t> kept = store.steps(Kind::Step);
  throw RunError(strFormat(
      "cannot save the {} of step {}: {}{}", kind == Kind::Step ? "checkpoint" : "best weights",
      checkpoint.position.steps, cause,
      kept.empty()
          ? ""
          : strFormat("; the run can resume from the checkpoint of step {}", kept.front())));
}

void CheckpointWriter::writeShares() {
  for (auto &[kind, checkpoint] : drafts) {
    makeFolder(checkpoint.folder);
    for (const CheckpointShard &shard :
         std::span(shards).first(kind == Kind::Step ? shards.size() : 1))
      shard.write(checkpoint, fromCopy);
  }
}

void CheckpointWriter::collectFiles(Checkpoint &checkpoint) const {
  Job &job = executor.job();
  for (const std::string &set : checkpoint.shapes | std::views::keys)
    job.collect(checkpoint.files[Checkpoint::shardName(set, job.rank())],
                [&](int rank, const Checkpoint::File &file) {
                  checkpoint.files[Checkpoint::shardName(set, rank)] = file;
                });
}

void CheckpointWriter::commit(Kind kind, Checkpoint &checkpoint) const {
  describeRun(checkpoint.folder, run.config, run.tokenizer);
  copySourceFiles(run.folder, checkpoint.folder);
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(checkpoint.folder)) {
    const std::string name = entry.path().lexically_relative(checkpoint.folder);
    if (entry.is_regular_file() && !checkpoint.files.contains(name))
      checkpoint.files[name] = Checkpoint::File::of(entry);
  }
  checkpoint.fingerprints = run.fingerprints;
  checkpoint.base = run.base;
  writeFileAtomically(checkpoint.folder / Checkpoint::indexName, checkpoint.index());
  if (kind == Kind::Step && beforeCommit)
    beforeCommit();
  store.commit(kind, checkpoint.position.steps,
               kind == Kind::Step ? run.config[keys::checkpoint::keep] : 1);
}

} // namespace gptc
