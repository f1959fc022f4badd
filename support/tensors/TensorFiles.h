// Named tensors that lie in one safetensors file, in several, or in pieces across several.
#pragma once

#include "support/tensors/Safetensors.h"

#include <algorithm>
#include <functional>
#include <memory>

namespace gptc {

using TensorShapes = std::map<std::string, std::vector<int64_t>>;

/// A rectangle of a tensor viewed as a matrix: its first dimension by the product of the others.
struct Rectangle {
  int64_t row, rows, column, columns;

  static Rectangle whole(const std::vector<int64_t> &shape);
  int64_t size() const { return rows * columns; }
  /// The number of rows to copy at a time. An embedding can be a third of a model, so tensors are
  /// copied in bands.
  int64_t bandRows() const { return std::max<int64_t>(1, (1 << 20) / columns); }
};

void transpose(std::span<float> matrix, int64_t rows);
bool allFinite(std::span<const float> values);

struct Nf4Matrix;

/// The name under which a file stores `part` of `tensor`: "TENSOR@ROW,COLUMN".
std::string pieceName(const std::string &tensor, const Rectangle &part);

/// The files are mapped, and reading leaves none of them resident. Failures throw `InputError`.
class TensorFiles {
public:
  static TensorFiles single(const std::filesystem::path &file);
  /// The files that a model.safetensors.index.json names.
  static TensorFiles indexed(const std::filesystem::path &index);
  /// Files whose tensors are matrices named by `pieceName`. They must tile `shapes` exactly.
  static TensorFiles pieces(const std::filesystem::path &origin,
                            std::span<const std::filesystem::path> files,
                            const TensorShapes &shapes);

  /// What to call these files in a message.
  const std::filesystem::path &origin() const { return name; }
  const TensorShapes &shapes() const { return tensorShapes; }

  /// Converts from F32, F16, BF16 or F64. `destination` has one float for each element of `part`.
  void read(const std::string &tensor, const Rectangle &part, std::span<float> destination) const;

  /// Reads a whole tensor in order, a band of rows at a time.
  void readBands(const std::string &tensor,
                 const std::function<void(std::span<const float>)> &take) const;

  /// Returns only the tensors that `sources` maps to, each under its key.
  TensorFiles select(const std::map<std::string, std::string> &sources) const;
  /// Adds the tensors of `others`, in place of any that have the same names.
  void add(const TensorFiles &others);

  /// Splits a whole tensor into consecutive tensors called `names`, each of the given `shape`.
  void divide(const std::string &tensor, const std::vector<std::string> &names,
              std::vector<int64_t> shape);

  /// The bytes of a tensor that one file holds whole.
  std::vector<uint8_t> bytesOf(const std::string &tensor) const;
  /// A part of such a tensor, whose elements must be single bytes.
  std::vector<uint8_t> bytesOf(const std::string &tensor, const Rectangle &part) const;
  /// How a file stores a tensor, such as "F32". Empty if the tensor is absent or computed.
  std::string typeOf(const std::string &tensor) const;

  using Reader = std::function<void(const Rectangle &part, std::span<float> destination)>;
  /// How to get a tensor that no file holds as it is.
  struct Formula {
    Reader read;
    /// Set if the tensor stands for a matrix in NF4.
    std::function<Nf4Matrix()> nf4 = {};
  };
  /// Adds or replaces a tensor. A formula that reads these files needs a copy of them.
  void compute(const std::string &tensor, std::vector<int64_t> shape, Formula formula);
  /// Null unless the tensor has a formula with one.
  std::function<Nf4Matrix()> nf4SourceOf(const std::string &tensor) const;
  /// Leaves a tensor out of `shapes`.
  void hide(const std::string &tensor) { tensorShapes.erase(tensor); }

  /// A hash of the names, and of samples of the bytes.
  std::string fingerprint() const;
  /// A hash of the names, the shapes and every value, however the files store them. Checkpoints
  /// hold it, so it must not change.
  std::string wholeFingerprint() const;

private:
  struct Piece {
    std::shared_ptr<const SafetensorsReader> file;
    std::string name;
    Rectangle place;
    int64_t skipped = 0; ///< This piece's offset within the stored tensor, in elements.
  };

  void borrow(const std::string &tensor, const TensorFiles &owner, const std::string &source);
  void addWholeTensors(const std::shared_ptr<const SafetensorsReader> &file);

  std::filesystem::path name;
  TensorShapes tensorShapes;
  std::map<std::string, std::vector<Piece>> tensorPieces;
  std::map<std::string, Formula> formulas;
};

TensorFiles::Reader readerOf(std::shared_ptr<const TensorFiles> files, std::string tensor);
/// Turns a reader of a matrix into a reader of its transpose.
TensorFiles::Reader transposing(TensorFiles::Reader read);

/// Throws `InputError` unless these values of the files' `tensor` are all finite.
void requireFinite(std::span<const float> values, const TensorFiles &files,
                   const std::string &tensor);

} // namespace gptc
