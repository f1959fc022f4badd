// DEFINE: %{three} = gptc-opt %s --gpt-shard-state=stage=3
// RUN: %{three} --gpt-gather-parameters | FileCheck %s --check-prefix=AHEAD
// RUN: %{three} --gpt-gather-parameters=prefetch=0 | FileCheck %s --check-prefix=LATE
// RUN: gptc-opt %s --gpt-shard-state=stage=2 --gpt-gather-parameters \
// RUN:   | FileCheck %s --check-prefix=KEPT --implicit-check-not=gpt.collective

!w = tensor<3x3xf32>
gpt.state parameter @a : !w
gpt.state parameter @b : !w
gpt.state output @x : !w

// AHEAD:      gpt.read @a {
// AHEAD-NEXT: %[[PADDED:.*]] = gpt.collective all_gather {{.*}} (tensor<2x3xf32>) -> tensor<4x3xf32>
// AHEAD-NEXT: %[[A:.*]]:2 = gpt.split %[[PADDED]]
// AHEAD:      gpt.read @b {
// AHEAD:      gpt.linear %{{.*}}, %[[A]]#0
// The backward pass gathers anew.
// AHEAD:      gpt.read @a {
// AHEAD:      %[[AGAIN:.*]]:2 = gpt.split
// AHEAD:      gpt.linear
// AHEAD:      gpt.matmul %{{.*}}, %[[AGAIN]]#0

// LATE: gpt.read @a {
// LATE: gpt.linear
// LATE: gpt.read @b {
// LATE: gpt.linear
// LATE: gpt.read @a {
// LATE: gpt.matmul

// KEPT: gpt.write @x
// KEPT: gpt.collective all_gather over data {{.*}} into [@a.padded]
// KEPT: gpt.collective all_gather over data {{.*}} into [@b.padded]
func.func @last() {
  %x = gpt.read @x : !w
  %a = gpt.read @a : !w
  %b = gpt.read @b : !w
  %0 = gpt.linear %x, %a {gpt.origin = #gpt.origin<forward "linear" layer 0>} : (!w, !w) -> !w
  %1 = gpt.linear %0, %b {gpt.origin = #gpt.origin<forward "linear" layer 1>} : (!w, !w) -> !w
  %2 = gpt.matmul %1, %a {gpt.origin = #gpt.origin<backward "linear" layer 0>} : (!w, !w) -> !w
  gpt.write @x, %2 : !w
  return
}
