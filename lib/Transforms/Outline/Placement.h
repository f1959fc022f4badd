// Decides which buffer each tensor of an entry point lives in.
#pragma once

#include "Layout.h"
#include "gptc/Dialect/Exec/Ops.h"
#include "gptc/Dialect/Gpt/Ops.h"

#include <deque>

namespace gptc {

/// A scratch buffer or a state. Its op is made when a launch first needs it.
struct Storage {
  mlir::MemRefType type;
  gpt::StateOp state;
  mlir::Value buffer;
};

struct Place {
  Storage *storage = nullptr;
  Layout layout;
  int64_t version = 0; ///< For a state, its version when it was read.

  bool sameAs(const Place &other) const {
    return storage == other.storage && layout == other.layout;
  }
  Place with(Layout other) const { return {storage, std::move(other), version}; }
};

class Placement {
public:
  /// Works backwards from each concatenation in `body`, to find where its pieces should be made.
  /// Likewise, a product that a GEMM adds to its own is made where their sum will be.
  Placement(mlir::Block &body, mlir::OpBuilder &builder, const mlir::SymbolTable &symbols);

  Place allocate(mlir::RankedTensorType type);
  /// Where `value` should be written: inside a concatenation, or else in a buffer of its own.
  Place destinationOf(mlir::Value value);
  bool isDestinationOf(mlir::Value value, const Place &place) const;
  Place stateToRead(llvm::StringRef name);
  /// The place of state `name`, for writing. Earlier reads of its memory are stale after
  /// `commitWrites`.
  Place stateToWrite(llvm::StringRef name);
  /// Whether the state is transient and holds nothing yet. If so, the caller must write it all.
  bool claimUnset(llvm::StringRef name);
  void commitWrites();
  bool isStale(const Place &place) const;

  void assign(mlir::Value value, const Place &place) { places[value] = place; }
  Place operator[](mlir::Value value) const { return places.at(value); }

  /// The buffer from `place`'s first element to its last.
  mlir::Value bufferOf(const Place &place, mlir::Location location);

private:
  /// If the pieces' destinations adjoin as the pieces do, makes their whole there.
  void keepPiecesTogether(gpt::SplitOp split);

  mlir::OpBuilder &builder;
  const mlir::SymbolTable &symbols;
  std::deque<Storage> storage;
  llvm::DenseMap<llvm::StringRef, Storage *> states;
  llvm::DenseMap<llvm::StringRef, int64_t> versions; ///< Keyed by the outermost state.
  llvm::DenseMap<llvm::StringRef, Place> transients;
  llvm::DenseSet<llvm::StringRef> claimed;
  llvm::SmallVector<llvm::StringRef> pendingWrites;
  llvm::DenseMap<mlir::Value, Place> places, destinations;
};

/// The slices of `whole` that consecutive `pieces` take along `dimension`.
llvm::SmallVector<Place> slicesOf(const Place &whole, mlir::ValueRange pieces, int64_t dimension);

} // namespace gptc
