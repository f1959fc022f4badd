// What the compiler and the runtime agree on for a pipeline. The layers are cut into *chunks*, and
// chunk c belongs to stage c % stages. A stage's entry points are cut into *tasks*, and its
// schedule says when to run each task for each micro-batch. What a micro-batch keeps from one task
// of a chunk to the next lies in a *slot* of the arena.
#pragma once

#include "support/contract/Fields.h"

#include <cstdint>

namespace gptc {

enum class TaskKind {
  Forward,
  Backward, ///< The last chunk's has its forward pass too.
  Weights,  ///< The weights' gradients that a chunk's backward task has put off.
  Update    ///< Ends the step. It is empty in every entry point but `last`.
};

/// A boundary ends one task and begins this one. Inputs: what the task before it sends. Outputs:
/// what this task receives. Immediates: the low and the high word of each operand's size in bytes.
struct TaskShape {
  TaskKind kind;
  int32_t chunk;

  GPTC_FIELDS(kind, chunk)
};

/// Messages overlap with the tasks that follow them. Two stages exchange theirs in the same order.
struct PipelineStep {
  enum class Kind : int32_t {
    Run,
    Send,    ///< Starts to send what the task made to the stage `other`.
    Receive, ///< Starts to receive what the task needs from the stage `other`.
    Wait     ///< Waits for the stage's message number `other`, counted from 1.
  };

  Kind kind;
  int32_t task; ///< Counted from 0, in the entry point's order.
  int32_t microBatch, slot, other;
};

} // namespace gptc
