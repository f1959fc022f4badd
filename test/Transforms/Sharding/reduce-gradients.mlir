// DEFINE: %{run} = gptc-opt %s --gpt-add-update
// RUN: %{run} --gpt-shard-state --gpt-reduce-gradients=bucket-bytes=128 \
// RUN:   | FileCheck %s --check-prefix=ZERO --implicit-check-not=gpt.collective
// RUN: %{run} --gpt-shard-state=stage=1 --gpt-reduce-gradients | FileCheck %s --check-prefix=ONE
// RUN: %{run} --gpt-shard-state=stage=2 --gpt-reduce-gradients | FileCheck %s --check-prefix=TWO

!m = tensor<4x4xf32>
gpt.state parameter @tied : !m
gpt.state gradient @tied.gradient : !m of @tied
gpt.state parameter @a : !m
gpt.state gradient @a.gradient : !m of @a
gpt.state parameter @b : !m
gpt.state gradient @b.gradient : !m of @b
gpt.state counter @loss_sum : tensor<f32>
gpt.state input @target_count : tensor<f32>
gpt.state input @x : !m

// Two gradients of 64 bytes fill a bucket. A tied one waits for its last contribution.
// ZERO-LABEL: func.func @last
// ZERO:         gpt.accumulate @b.gradient
// ZERO:         gpt.collective all_reduce over data {{.*}} into [@a.gradient, @b.gradient]
// ZERO-NEXT:    gpt.matmul
// ZERO:         gpt.collective all_reduce over data {{.*}} into [@tied.gradient]
// ZERO:         gpt.update

// ONE-NOT:   gpt.collective
// ONE-LABEL: func.func @last
// ONE:         %[[WHOLE:.*]] = gpt.read @a.gradient.whole
// ONE-NEXT:    gpt.collective reduce_scatter over data %[[WHOLE]] into [@a.gradient]
// ONE:         gpt.update
// ONE:         gpt.write @a.gradient.whole

// A sum is added to its shard only when a third bucket is due.
// TWO-LABEL: func.func @micro
// TWO:         %[[A:.*]] = gpt.collective reduce_scatter {{.*}} -> tensor<2x4xf32>
// TWO:         gpt.collective reduce_scatter
// TWO:         gpt.accumulate @tied.gradient.whole
// TWO-NEXT:    %[[OLD:.*]] = gpt.read @a.gradient
// TWO-NEXT:    %[[NEW:.*]] = gpt.add %[[OLD]], %[[A]]
// TWO-NEXT:    gpt.write @a.gradient, %[[NEW]]
// TWO:         gpt.collective reduce_scatter
// TWO:         gpt.write @b.gradient
// TWO:         gpt.write @tied.gradient
// TWO-LABEL: func.func @last
func.func @micro() {
  %x = gpt.read @x : !m
  %0 = gpt.matmul %x, %x : (!m, !m) -> !m
  gpt.accumulate @tied.gradient, %0 : !m
  %1 = gpt.matmul %x, %x : (!m, !m) -> !m
  gpt.accumulate @a.gradient, %1 : !m
  %2 = gpt.matmul %x, %x : (!m, !m) -> !m
  gpt.accumulate @b.gradient, %2 : !m
  %3 = gpt.matmul %x, %x : (!m, !m) -> !m
  gpt.accumulate @tied.gradient, %3 : !m
  return
}
