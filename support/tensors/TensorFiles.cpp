// Finds each tensor's pieces, and reads any rectangle from the pieces that overlap it.
#include "support/tensors/TensorFiles.h"

#include "support/base/Digest.h"
#include "support/base/Error.h"
#include "support/base/Format.h"
#include "support/system/FileHash.h"
#include "support/system/JsonFile.h"

#include <cinttypes>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace gptc {

namespace fs = std::filesystem;

namespace {

/// Parses a piece's name into its tensor and rectangle. Nullopt unless it fits a tensor of
/// `shapes`.
std::optional<std::pair<std::string, Rectangle>>
placePiece(const std::string &name, const std::vector<int64_t> &shape, const TensorShapes &shapes) {
  const size_t mark = name.rfind('@');
  const auto tensor = shapes.find(name.substr(0, mark));
  if (mark == std::string::npos || tensor == shapes.end() || shape.size() != 2)
    return std::nullopt;
  Rectangle place{0, shape[0], 0, shape[1]};
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): it is printed back below.
  std::sscanf(&name[mark], "@%18" SCNd64 ",%18" SCNd64, &place.row, &place.column);
  const Rectangle whole = Rectangle::whole(tensor->second);
  if (name != pieceName(tensor->first, place) || place.row < 0 || place.column < 0 ||
      place.rows > whole.rows - place.row || place.columns > whole.columns - place.column)
    return std::nullopt;
  return std::pair(tensor->first, place);
}

/// Whether `parts` tile `whole`. They do if their areas add up and every corner, counting those of
/// `whole`, occurs an even number of times.
bool tiles(std::vector<Rectangle> parts, const Rectangle &whole) {
  int64_t left = whole.size();
  for (const Rectangle &part : parts) {
    left -= part.size();
    if (left < 0)
      return false;
  }
  parts.push_back(whole);
  std::set<std::pair<int64_t, int64_t>> odd;
  for (const Rectangle &part : parts)
    for (const int64_t row : {part.row, part.row + part.rows})
      for (const int64_t column : {part.column, part.column + part.columns})
        if (!odd.erase({row, column}))
          odd.emplace(row, column);
  return left == 0 && odd.empty();
}

} // namespace

Rectangle Rectangle::whole(const std::vector<int64_t> &shape) {
  uint64_t columns = 1; // Unsigned, because an empty tensor's other sizes may overflow.
  for (size_t i = 1; i < shape.size(); ++i)
    columns *= shape[i];
  return {0, shape.empty() ? 1 : shape.front(), 0, static_cast<int64_t>(columns)};
}

void transpose(std::span<float> matrix, int64_t rows) {
  constexpr int64_t band = 16; // Rows at a time, so that each cache line is written once.
  const std::vector<float> source(matrix.begin(), matrix.end());
  const int64_t columns = std::ssize(matrix) / rows;
  for (int64_t first = 0; first < rows; first += band)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = first; row < std::min(rows, first + band); ++row)
        matrix[column * rows + row] = source[row * columns + column];
}

bool allFinite(std::span<const float> values) {
  int faults = 0; // Unlike a search, this loop is vectorised.
  for (const float value : values)
    faults |= !std::isfinite(value);
  return faults == 0;
}

std::string pieceName(const std::string &tensor, const Rectangle &part) {
  return strFormat("{}@{},{}", tensor, part.row, part.column);
}

void TensorFiles::addWholeTensors(const std::shared_ptr<const SafetensorsReader> &file) {
  for (const auto &[key, tensor] : file->tensors()) {
    tensorShapes[key] = tensor.shape;
    tensorPieces[key] = {{file, key, Rectangle::whole(tensor.shape)}};
  }
}

TensorFiles TensorFiles::single(const fs::path &file) {
  TensorFiles files;
  files.name = file;
  files.addWholeTensors(std::make_shared<SafetensorsReader>(file));
  return files;
}

TensorFiles TensorFiles::indexed(const fs::path &index) {
  const nlohmann::json json = readJsonFile(index);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object())
    throw InputError(strFormat("{}: expected 'weight_map', from tensors' names to files", index));
  std::map<std::string, std::set<std::string>> contents;
  for (const auto &item : map->items()) {
    if (!item.value().is_string() || !staysInFolder(item.value()))
      throw InputError(
          strFormat("{}: tensor '{}' is said to be in {}, which is not a file of this folder",
                    index, item.key(), printJson(item.value())));
    contents[item.value()].insert(item.key());
  }

  TensorFiles files;
  files.name = index;
  for (auto &[name, listed] : contents) {
    const auto file = std::make_shared<const SafetensorsReader>(index.parent_path() / name);
    const auto refuse = [&](const char *verb, const std::string &tensor) {
      throw InputError(
          strFormat("{} disagrees with {}, which {} tensor '{}'; fetch the model again", index,
                    name, verb, tensor));
    };
    for (const auto &[key, tensor] : file->tensors())
      if (!listed.erase(key))
        refuse("also holds", key);
    if (!listed.empty())
      refuse("lacks", *listed.begin());
    files.addWholeTensors(file);
  }
  return files;
}

TensorFiles TensorFiles::pieces(const fs::path &origin, std::span<const fs::path> paths,
                                const TensorShapes &shapes) {
  for (const auto &[tensor, shape] : shapes) {
    int64_t elements = 1;
    for (const int64_t size : shape)
      if (size < 1 || __builtin_mul_overflow(elements, size, &elements))
        throw InputError(strFormat("{}: tensor '{}' has the impossible shape {}", origin, tensor,
                                   formatShape(shape)));
  }
  TensorFiles files;
  files.name = origin;
  files.tensorShapes = shapes;
  for (const fs::path &path : paths) {
    const auto file = std::make_shared<const SafetensorsReader>(path);
    for (const auto &[key, tensor] : file->tensors()) {
      const auto placed = placePiece(key, tensor.shape, shapes);
      if (!placed)
        throw InputError(strFormat("{}: '{}' is not a piece of any tensor", path, key));
      files.tensorPieces[placed->first].push_back({file, key, placed->second});
    }
  }
  for (const auto &[tensor, shape] : shapes) {
    std::vector<Rectangle> places;
    for (const Piece &piece : files.tensorPieces[tensor])
      places.push_back(piece.place);
    if (!tiles(places, Rectangle::whole(shape)))
      throw InputError(
          strFormat("{}: the pieces of tensor '{}' do not make it whole", origin, tensor));
  }
  return files;
}

void TensorFiles::read(const std::string &tensor, const Rectangle &part,
                       std::span<float> destination) const {
  if (const auto formula = formulas.find(tensor); formula != formulas.end())
    return formula->second.read(part, destination);
  for (const auto &[file, key, place, skipped] : tensorPieces.at(tensor)) {
    const int64_t row = std::max(part.row, place.row), column = std::max(part.column, place.column);
    const int64_t rows = std::min(part.row + part.rows, place.row + place.rows) - row;
    const int64_t columns =
        std::min(part.column + part.columns, place.column + place.columns) - column;
    if (rows > 0 && columns > 0)
      file->read(key,
                 {skipped + (row - place.row) * place.columns + column - place.column, rows,
                  columns, place.columns, part.columns},
                 &destination[(row - part.row) * part.columns + column - part.column]);
  }
}

void TensorFiles::readBands(const std::string &tensor,
                            const std::function<void(std::span<const float>)> &take) const {
  const Rectangle whole = Rectangle::whole(tensorShapes.at(tensor));
  std::vector<float> values;
  for (int64_t row = 0; whole.size() > 0 && row < whole.rows; row += whole.bandRows()) {
    const Rectangle band{row, std::min(whole.bandRows(), whole.rows - row), 0, whole.columns};
    values.resize(band.size());
    read(tensor, band, values);
    take(values);
  }
}

void TensorFiles::borrow(const std::string &tensor, const TensorFiles &owner,
                         const std::string &source) {
  tensorShapes[tensor] = owner.tensorShapes.at(source);
  tensorPieces.erase(tensor);
  formulas.erase(tensor);
  if (const auto pieces = owner.tensorPieces.find(source); pieces != owner.tensorPieces.end())
    tensorPieces[tensor] = pieces->second;
  if (const auto formula = owner.formulas.find(source); formula != owner.formulas.end())
    formulas[tensor] = formula->second;
}

TensorFiles TensorFiles::select(const std::map<std::string, std::string> &sources) const {
  TensorFiles selected;
  selected.name = name;
  for (const auto &[tensor, source] : sources)
    selected.borrow(tensor, *this, source);
  return selected;
}

void TensorFiles::add(const TensorFiles &others) {
  for (const auto &[tensor, shape] : others.shapes())
    borrow(tensor, others, tensor);
}

void TensorFiles::divide(const std::string &tensor, const std::vector<std::string> &names,
                         std::vector<int64_t> shape) {
  Piece piece = tensorPieces.extract(tensor).mapped().front();
  tensorShapes.erase(tensor);
  piece.place = Rectangle::whole(shape);
  for (const std::string &part : names) {
    if (!tensorShapes.emplace(part, shape).second)
      throw InputError(strFormat("{} holds '{}' twice, once within '{}'", name, part, piece.name));
    tensorPieces[part] = {piece};
    piece.skipped += piece.place.size();
  }
}

std::vector<uint8_t> TensorFiles::bytesOf(const std::string &tensor) const {
  const Piece &piece = tensorPieces.at(tensor).front();
  const std::string_view mapped = piece.file->tensors().at(piece.name).bytes;
  std::vector<uint8_t> bytes(mapped.begin(), mapped.end());
  piece.file->evict(mapped);
  return bytes;
}

std::vector<uint8_t> TensorFiles::bytesOf(const std::string &tensor, const Rectangle &part) const {
  const auto &[file, key, place, skipped] = tensorPieces.at(tensor).front();
  const std::string_view rows = file->tensors().at(key).bytes.substr(
      skipped + part.row * place.columns, part.rows * place.columns);
  std::vector<uint8_t> bytes(part.size());
  for (int64_t row = 0; row < part.rows; ++row)
    std::copy_n(rows.data() + row * place.columns + part.column, part.columns,
                bytes.data() + row * part.columns);
  file->evict(rows);
  return bytes;
}

std::string TensorFiles::typeOf(const std::string &tensor) const {
  if (!tensorShapes.contains(tensor) || formulas.contains(tensor))
    return "";
  const Piece &piece = tensorPieces.at(tensor).front();
  return piece.file->tensors().at(piece.name).type;
}

void TensorFiles::compute(const std::string &tensor, std::vector<int64_t> shape, Formula formula) {
  tensorShapes[tensor] = std::move(shape);
  formulas[tensor] = std::move(formula);
}

std::function<Nf4Matrix()> TensorFiles::nf4SourceOf(const std::string &tensor) const {
  const auto formula = formulas.find(tensor);
  return formula == formulas.end() ? nullptr : formula->second.nf4;
}

std::string TensorFiles::fingerprint() const {
  Digest digest;
  for (const auto &[tensor, pieces] : tensorPieces) {
    const SafetensorsReader &file = *pieces.front().file;
    const std::string_view bytes = file.tensors().at(pieces.front().name).bytes;
    const std::string_view sample = bytes.substr(bytes.size() / 2, 256);
    digest.add(tensor).add(bytes.size()).add(sample);
    file.evict(sample);
  }
  return strFormat("{:x}", digest.value());
}

std::string TensorFiles::wholeFingerprint() const {
  Hasher hasher;
  for (const auto &[tensor, shape] : tensorShapes) {
    hasher.add(strFormat("{}{}", tensor, printJson(shape)));
    readBands(tensor, [&](std::span<const float> values) {
      hasher.add({reinterpret_cast<const char *>(values.data()), values.size_bytes()});
    });
  }
  return hasher.digits();
}

TensorFiles::Reader readerOf(std::shared_ptr<const TensorFiles> files, std::string tensor) {
  return std::bind_front(&TensorFiles::read, std::move(files), std::move(tensor));
}

TensorFiles::Reader transposing(TensorFiles::Reader read) {
  return [read = std::move(read)](const Rectangle &part, std::span<float> values) {
    read({part.column, part.columns, part.row, part.rows}, values);
    transpose(values, part.columns);
  };
}

void requireFinite(std::span<const float> values, const TensorFiles &files,
                   const std::string &tensor) {
  if (!allFinite(values))
    throw InputError(
        strFormat("{}: tensor '{}' has a value that is not finite", files.origin(), tensor));
}

} // namespace gptc
