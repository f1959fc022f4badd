// Each rank writes its pieces into a draft folder. Rank 0 then adds the index, and commits it.
#include "runtime/train/Checkpoints.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/FileTensor.h"
#include "runtime/train/Weights.h"
#include "support/base/Format.h"
#include "support/run/SourceFiles.h"
#include "support/weights/RunFolder.h"

#include <cmath>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Whether `rank` writes its part of this tensor. Ranks that hold the same elements take turns by
/// tensor, so that all write about the same amount.
bool isTurnOf(int rank, const Mesh &mesh, const StateInfo &state, int64_t tensorNumber) {
  const Axes replicas = state.replicaAxes();
  return static_cast<int>(mix64(tensorNumber) % mesh.size(replicas)) == mesh.index(replicas, rank);
}

Checkpoint::File writeShard(Executor &executor, std::span<const FileTensor> tensors,
                            const fs::path &path) {
  const int rank = executor.job().rank();
  std::vector<std::pair<const FileTensor *, StateBlock>> blocks;
  std::vector<SafetensorsWriter::Tensor> header;
  for (const FileTensor &tensor : tensors) {
    if (!isTurnOf(rank, executor.mesh(), tensor.state, &tensor - tensors.data()))
      continue;
    for (const StateBlock &block : tensor.blocksOf(executor.mesh(), rank)) {
      const Rectangle place = tensor.inFile(block);
      header.push_back({pieceName(tensor.external.name, place), {place.rows, place.columns}});
      blocks.emplace_back(&tensor, block);
    }
  }
  SafetensorsWriter writer(path, header, {});
  std::vector<float> values;
  for (const auto &[tensor, block] : blocks) {
    for (int64_t first = 0; first < block.rows; first += tensor->bandRows()) {
      const int64_t rows = std::min(tensor->bandRows(), block.rows - first);
      values.resize(rows * block.columns);
      executor.download(tensor->state, block.storedOffset + first * block.columns, values);
      tensor->prepareForFile(values, rows);
      writer.append(values);
    }
  }
  writer.commit();
  return {writer.size(), writer.checksum()};
}

} // namespace

std::optional<Checkpoint> findCheckpoint(Job &job, const fs::path &run,
                                         std::optional<int64_t> chosen) {
  const CheckpointStore store(run);
  const std::vector<int64_t> steps = broadcastList(
      job, job.rank() == 0 ? store.steps(CheckpointStore::Kind::Step) : std::vector<int64_t>());
  const auto verify = [&](const Checkpoint &checkpoint) {
    const std::string failure = firstFailure(
        job, [&] { checkpoint.verify(Checkpoint::Part::Slots, job.rank(), job.size()); });
    if (!failure.empty())
      throw InputError(failure);
  };
  if (!chosen)
    return store.newestIntact(steps, job.rank() == 0, verify);
  if (std::ranges::count(steps, *chosen) == 0) {
    std::vector<std::string> choices{"last"};
    for (const int64_t step : steps)
      choices.push_back(std::to_string(step));
    throw InputError(
        strFormat("{} has no checkpoint of step {} to resume from; --checkpoint can be {}", run,
                  *chosen, join(choices, ", ")));
  }
  Checkpoint checkpoint = Checkpoint::open(store.path(CheckpointStore::Kind::Step, *chosen));
  verify(checkpoint);
  return checkpoint;
}

void restoreState(Executor &executor, uint64_t seed, const Checkpoint &checkpoint,
                  const RunBase &base) {
  initializeState(executor, seed, base.weightsOf(checkpoint));
  for (const std::string &slot : executor.manifest().slots())
    loadStates(executor, slotTensors(executor.manifest(), slot), checkpoint.tensors(slot));
}

CheckpointWriter::CheckpointWriter(Executor &executor, const fs::path &run, const RunLock &lock,
                                   const Config &config, const std::optional<Tokenizer> &tokenizer,
                                   const Fingerprints &fingerprints,
                                   const std::optional<Base> &base, double bestLoss)
    : executor(executor), run(run), lock(lock), store(run), config(config), tokenizer(tokenizer),
      fingerprints(fingerprints), base(base), bestLoss(bestLoss) {}

fs::path CheckpointWriter::save(const Position &position, std::map<std::string, double> lossScale) {
  Checkpoint checkpoint;
  checkpoint.position = position;
  checkpoint.lossScale = std::move(lossScale);
  write(Kind::Step, std::move(checkpoint));
  return store.path(Kind::Step, position.steps);
}

void CheckpointWriter::saveIfBest(const Position &position, double validationLoss) {
  bool better = validationLoss < bestLoss;
  executor.job().broadcast(&better, sizeof better);
  if (!better)
    return;
  Checkpoint checkpoint;
  checkpoint.position = position;
  checkpoint.validationLoss = bestLoss = validationLoss;
  write(Kind::Best, std::move(checkpoint));
}

void CheckpointWriter::write(Kind kind, Checkpoint checkpoint) {
  Job &job = executor.job();
  const int64_t step = checkpoint.position.steps;
  checkpoint.folder = store.draft(kind, step);
  if (const std::string lost = firstFailure(job, [&] { lock.requireHeld(); }); !lost.empty())
    throw RunError(lost);
  std::string failure = firstFailure(job, [&] { writeShare(kind, checkpoint); });
  if (failure.empty()) {
    for (const auto &[set, shapes] : checkpoint.shapes) {
      Checkpoint::File file = checkpoint.files[Checkpoint::shardName(set, job.rank())];
      if (job.rank() != 0)
        job.sendToRoot(&file, sizeof file);
      for (int rank = 1; job.rank() == 0 && rank < job.size(); ++rank)
        job.receive(rank, &checkpoint.files[Checkpoint::shardName(set, rank)], sizeof file);
    }
    failure = firstFailure(job, [&] {
      if (job.rank() == 0)
        finish(kind, checkpoint);
    });
  }
  if (failure.empty())
    return;
  if (job.rank() == 0)
    store.removeDrafts();
  job.barrier();
  const std::vector<int64_t> kept = store.steps(Kind::Step);
  throw RunError(strFormat(
      "cannot save the {} of step {}: {}{}", kind == Kind::Step ? "checkpoint" : "best weights",
      step, failure,
      kept.empty()
          ? ""
          : strFormat("; the run can resume from the checkpoint of step {}", kept.front())));
}

void CheckpointWriter::writeShare(Kind kind, Checkpoint &checkpoint) const {
  makeFolder(checkpoint.folder);
  const auto writeSet = [&](const std::string &set, const std::vector<FileTensor> &tensors) {
    TensorShapes &shapes = checkpoint.shapes[set];
    for (const FileTensor &tensor : tensors)
      shapes[tensor.external.name] = tensor.shape();
    const std::string name = Checkpoint::shardName(set, executor.job().rank());
    checkpoint.files[name] = writeShard(executor, tensors, checkpoint.folder / name);
  };
  writeSet(Checkpoint::weights, savedTensors(executor.manifest(), base));
  if (kind == Kind::Step)
    for (const std::string &slot : executor.manifest().slots())
      writeSet(slot, slotTensors(executor.manifest(), slot));
}

void CheckpointWriter::finish(Kind kind, Checkpoint &checkpoint) const {
  describeRun(checkpoint.folder, config, tokenizer);
  copySourceFiles(run, checkpoint.folder);
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(checkpoint.folder)) {
    const std::string name = entry.path().lexically_relative(checkpoint.folder);
    if (entry.is_regular_file() && !checkpoint.files.contains(name))
      checkpoint.files[name] = Checkpoint::File::of(entry);
  }
  checkpoint.fingerprints = fingerprints;
  checkpoint.base = base;
  writeFileAtomically(checkpoint.folder / Checkpoint::indexName, checkpoint.index());
  store.commit(kind, checkpoint.position.steps,
               kind == Kind::Step ? config[keys::checkpoint::keep] : 1);
}

} // namespace gptc
