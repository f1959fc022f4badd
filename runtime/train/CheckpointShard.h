// The pieces of one set of tensors that this rank writes into a checkpoint.
#pragma once

#include "runtime/train/FileTensor.h"
#include "support/weights/Checkpoint.h"

namespace gptc {

class CheckpointShard {
public:
  /// With `copies`, allocates the room that `takeCopy` fills.
  CheckpointShard(Executor &executor, std::string set, std::vector<FileTensor> tensors,
                  bool copies);

  /// Copies the pieces to host memory, so that training may go on and change them.
  void takeCopy();
  /// Writes this rank's file, and lists it and the set's shapes in `checkpoint`. If `fromCopy`, it
  /// does not touch the device, so any thread may call it.
  void write(Checkpoint &checkpoint, bool fromCopy) const;

private:
  struct Piece {
    size_t tensor;
    StateBlock block;
    int64_t copyOffset;
  };

  Executor &executor;
  std::string set;
  std::vector<FileTensor> tensors;
  std::vector<Piece> pieces;
  std::unique_ptr<float[]> copy;
};

} // namespace gptc
