gptc_runtime_library(gptc-train
  SOURCES
    Agreement.cpp Batches.cpp BestWeights.cpp CheckpointShard.cpp CheckpointWriter.cpp
    Checkpoints.cpp Evaluator.cpp
    EventFile.cpp Executor.cpp Feeder.cpp FileTensor.cpp GraphMetrics.cpp History.cpp Loop.cpp
    LossScale.cpp Metrics.cpp OptimizerScalars.cpp PairPacker.cpp PairScoring.cpp Profile.cpp
    Progress.cpp ReferenceLogProbs.cpp RunBase.cpp RunLock.cpp RunWriter.cpp Schedule.cpp
    StartingWeights.cpp Stopper.cpp TeacherWeights.cpp TensorMatch.cpp Tracker.cpp Trainer.cpp
    Weights.cpp
  USES gptc-core)
