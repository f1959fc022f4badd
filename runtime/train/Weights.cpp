// Loads and saves a band of rows at a time, so no host ever holds a second copy of the model.
#include "runtime/train/Weights.h"

#include "runtime/train/Agreement.h"
#include "runtime/train/StartingWeights.h"
#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/contract/Adapters.h"
#include "support/tensors/Nf4Files.h"

#include <algorithm>

namespace gptc {

namespace {

/// Returns the mean of each column. Every rank adds up all rows in the same order.
std::vector<float> meanOfRows(const TensorFiles &files, const std::string &name) {
  const Rectangle whole = Rectangle::whole(files.shapes().at(name));
  std::vector<double> sums(whole.columns);
  std::vector<float> values;
  for (int64_t row = 0; row < whole.rows; row += whole.bandRows()) {
    const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
    values.resize(band.size());
    files.read(name, band, values);
    for (int64_t index = 0; index < band.size(); ++index)
      sums[index % whole.columns] += values[index];
  }
  values.resize(sums.size());
  std::ranges::transform(sums, values.begin(), [&](double sum) {
    return static_cast<float>(sum / static_cast<double>(whole.rows));
  });
  return values;
}

/// Gathers rows `begin` to `end` of a tensor on rank 0. The other ranks send their parts and return
/// an empty vector.
std::vector<float> collectRows(Executor &executor, const FileTensor &tensor, int64_t begin,
                               int64_t end) {
  Job &job = executor.job();
  const int64_t width = tensor.width();
  std::vector<float> rows(job.rank() == 0 ? (end - begin) * width : 0), part;
  for (int rank = 0; rank < job.size(); ++rank) {
    if ((job.rank() != 0 && job.rank() != rank) ||
        !tensor.state.isFirstHolder(executor.mesh(), rank))
      continue;
    for (const StateBlock &block : tensor.blocksOf(executor.mesh(), rank, begin, end)) {
      part.resize(block.rows * block.columns);
      const auto bytes = static_cast<int64_t>(part.size() * sizeof(float));
      if (rank == job.rank())
        executor.download(tensor.state, block.storedOffset, part);
      else
        job.receive(rank, part.data(), bytes);
      if (job.rank() != 0)
        job.sendToRoot(part.data(), bytes);
      for (int64_t row = 0; job.rank() == 0 && row < block.rows; ++row)
        std::copy_n(&part[row * block.columns], block.columns,
                    &rows[(block.row - begin + row) * width + block.column]);
    }
  }
  return rows;
}

bool isHeldHere(const Executor &executor, const FileTensor &tensor) {
  return !tensor.blocksOf(executor.mesh(), executor.job().rank()).empty();
}

void uploadQuantized(Executor &executor, const FileTensor &tensor, const Nf4Matrix &matrix) {
  std::vector<uint32_t> words;
  const int64_t bandRows = Rectangle::whole(tensor.state.shape).bandRows();
  for (int64_t first = 0; first < matrix.rows; first += bandRows) {
    for (const StateBlock &block : tensor.blocksOf(executor.mesh(), executor.job().rank(), first,
                                                   std::min(first + bandRows, matrix.rows))) {
      const Nf4Row layout{static_cast<int>(block.columns), matrix.isDoublyQuantized()};
      words.resize(block.rows * layout.words());
      matrix.pack({block.row, block.rows, block.column, block.columns}, words);
      executor.uploadWords(tensor.state, block.storedOffset / block.columns * layout.words(),
                           words);
    }
  }
}

/// No kernel quantizes, so the host makes up the quantized weights of a model that loads none, as
/// in a check or a benchmark. They are uniform within 1 / √inputs, as in PyTorch's linear layers.
void drawQuantized(Executor &executor, uint64_t seed) {
  for (const FileTensor &tensor : weightTensors(executor.manifest())) {
    if (tensor.state.quantization == Quantization::None || !isHeldHere(executor, tensor))
      continue;
    const uint64_t stream = Digest().add(tensor.external.name).add(seed).value();
    const float bound = 1 / std::sqrt(static_cast<float>(tensor.width()));
    const auto draw = [&](const Rectangle &band, std::span<float> values) {
      uint64_t index = stream + band.row * band.columns;
      for (float &value : values)
        value = (static_cast<float>(mix64(index++) >> 40) * 0x1p-23F - 1) * bound;
    };
    uploadQuantized(executor, tensor,
                    Nf4Matrix::quantize(tensor.external.rows, tensor.width(), draw,
                                        tensor.state.quantization == Quantization::DoubleNf4,
                                        tensor.external.name));
  }
}

} // namespace

RandomKey randomKey(const Executor &executor, uint64_t seed, int64_t step, int64_t firstSample) {
  return {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
          static_cast<uint32_t>(step), static_cast<uint32_t>(firstSample),
          static_cast<uint32_t>(executor.mesh().index(Axes::Tensor, executor.job().rank()))};
}

void initializeState(Executor &executor, uint64_t seed, const std::optional<TensorFiles> &weights,
                     const LoadOptions &loadOptions) {
  const RandomKey key = randomKey(executor, seed, 0, 0);
  executor.prepare(Entry::Init);
  executor.prepare(Entry::Refresh);
  executor.upload(executor.state(states::random), &key);
  for (const auto &[axis, name] : states::ranks) {
    const int32_t index = executor.mesh().index(axis, executor.job().rank());
    if (const StateInfo *rank = executor.findState(name))
      executor.upload(*rank, &index);
  }
  executor.run(Entry::Init);
  if (weights)
    loadStates(executor, weightTensors(executor.manifest()), *weights, loadOptions);
  else
    drawQuantized(executor, seed);
  executor.run(Entry::Refresh);
}

void loadSavedModel(Executor &executor, const Config &config, const SavedModel &model) {
  const bool programHasAdapters =
      std::ranges::any_of(weightTensors(executor.manifest()), [](const FileTensor &tensor) {
        return isAdapterTensor(tensor.external.name);
      });
  const bool merges = !model.adapter.empty() ||
                      (!programHasAdapters && model.base().value_or(Base()).hasAdapters());
  StartingWeights weights{merges ? model.tensors() : model.unmergedTensors()};
  requireSame(executor.job(), "the fingerprint of the weights", weights.files->fingerprint());
  if (!model.adapter.empty())
    weights.addAdapter(executor.manifest(), familyKeys(config[keys::model::modelType]),
                       model.adapter);
  initializeState(executor, 0, weights.files);
  executor.job().barrier();
}

void loadStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const TensorFiles &files, const LoadOptions &loadOptions) {
  const std::map<std::string, std::string> names =
      matchTensors(loadOptions.manifest ? *loadOptions.manifest : executor.manifest(), tensors,
                   files, loadOptions);
  std::vector<float> values;
  for (const FileTensor &tensor : tensors) {
    if (!names.contains(tensor.external.name) && tensor.state.quantization != Quantization::None)
      throw InputError(strFormat("'model.new_parameters' has '{}', which is frozen and quantized; "
                                 "train it, or add it to 'model.quantize_skip'",
                                 tensor.external.name));
    if (!names.contains(tensor.external.name) || !isHeldHere(executor, tensor))
      continue;
    const std::string &name = names.at(tensor.external.name);
    if (tensor.state.quantization != Quantization::None) {
      uploadQuantized(
          executor, tensor,
          readAsNf4(files, name, tensor.external.transposed, tensor.state.quantization));
      continue;
    }
    // A new token's row starts as the mean row, which takes little probability from other tokens.
    const std::vector<float> newRow =
        files.shapes().at(name) == tensor.shape() ? std::vector<float>() : meanOfRows(files, name);
    for (int64_t first = 0; first < tensor.external.rows; first += tensor.bandRows()) {
      const int64_t end = std::min(first + tensor.bandRows(), tensor.external.rows);
      for (const StateBlock &block :
           tensor.blocksOf(executor.mesh(), executor.job().rank(), first, end)) {
        values.resize(block.rows * block.columns);
        for (int64_t row = 0; !newRow.empty() && row < block.rows; ++row)
          std::copy_n(&newRow[block.column], block.columns, &values[row * block.columns]);
        files.read(name, tensor.inFile(block), values);
        requireFinite(values, files, name);
        if (tensor.external.transposed)
          transpose(values, block.columns);
        executor.upload(tensor.state, block.storedOffset, values);
      }
    }
  }
}

void saveStates(Executor &executor, const std::vector<FileTensor> &tensors,
                const std::optional<Output> &output, TensorMetadata metadata) {
  std::vector<SafetensorsWriter::Tensor> header;
  header.reserve(tensors.size());
  for (const FileTensor &tensor : tensors)
    header.push_back({tensor.external.name, tensor.shape()});

  metadata["format"] = "pt"; // transformers refuses a file without it.
  std::optional<SafetensorsWriter> writer;
  if (output) {
    metadata["seal"] = output->seal();
    writer.emplace(output->path(), header, metadata);
  }
  for (const FileTensor &tensor : tensors) {
    for (int64_t first = 0; first < tensor.external.rows; first += tensor.bandRows()) {
      const int64_t end = std::min(first + tensor.bandRows(), tensor.external.rows);
      std::vector<float> rows = collectRows(executor, tensor, first, end);
      if (writer) {
        tensor.prepareForFile(rows, end - first);
        writer->append(rows);
      }
    }
  }
  if (writer)
    writer->commit(*output);
}

} // namespace gptc
