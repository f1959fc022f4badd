// RUN: gptc-opt %s -split-input-file -verify-diagnostics --gpt-tensor-parallel | FileCheck %s

// A packed weight is split within each of its pieces, and so is its gradient.
// CHECK:       gpt.mesh = #gpt.mesh<data 1, tensor 2>
// CHECK:       @up : tensor<6x4xf32> role column sharding <split <0, [6, 6]> over tensor>
// CHECK:       @up.gradient : tensor<6x4xf32> of @up sharding <split <0, [6, 6]> over tensor>
// CHECK:       @down : tensor<4x3xf32> role row sharding <split <1, [6]> over tensor>
// CHECK:       @bias.gradient : tensor<4xf32> of @bias sharding <partial over tensor>
gpt.state input @gptc.batch.tokens : tensor<1x5xi32>
gpt.state input @random : tensor<5xi32>
gpt.state parameter @table : tensor<8x4xf32> role vocabulary
gpt.state parameter @up : tensor<12x4xf32> role column
gpt.state gradient @up.gradient : tensor<12x4xf32> of @up
gpt.state parameter @down : tensor<4x6xf32> role row
gpt.state parameter @bias : tensor<4xf32>
gpt.state gradient @bias.gradient : tensor<4xf32> of @bias
gpt.state output @out : tensor<1x5x4xf32>
gpt.state output @wide : tensor<1x5x1xf32>

!x = tensor<1x5x4xf32>
!h = tensor<1x5x6xf32>

// CHECK-LABEL: func.func @mlp
// Five tokens are padded to six, and each rank goes on with three.
// CHECK:         %[[RANK:.*]] = gpt.read @tensor_rank
// CHECK:         gpt.embedding %{{.*}}, %{{.*}}, %[[RANK]] {{.*}}(tensor<4x4xf32>,
// CHECK:         reduce_scatter over tensor {{.*}} (tensor<6x4xf32>) -> tensor<3x4xf32>
// CHECK:         gpt.dropout {{.*}}#gpt.random_slice<sample_rows = 5, rank_rows = 3>
// CHECK:         all_gather over tensor
// Nothing crosses ranks between the two projections.
// CHECK-NOT:     gpt.collective
// CHECK:         gpt.swiglu {{.*}} -> tensor<1x5x3xf32>
// CHECK-NEXT:    gpt.dropout {{.*}}#gpt.random_slice<sample_rows = 5, rank_columns = 3>
// CHECK-NOT:     gpt.collective
// The bias is added once, after the sum.
// CHECK:         %[[BIAS:.*]] = gpt.read @bias
// CHECK-NEXT:    gpt.linear {{.*}} : (tensor<1x5x3xf32>, tensor<4x3xf32>) ->
// CHECK:         %[[SUM:.*]] = gpt.collective reduce_scatter
// CHECK-NEXT:    gpt.add %[[SUM]], %[[BIAS]]
// CHECK:         all_gather over tensor
// CHECK:         gpt.write @out
func.func @mlp() {
  %ids = gpt.read @gptc.batch.tokens : tensor<1x5xi32>
  %key = gpt.read @random : tensor<5xi32>
  %table = gpt.read @table : tensor<8x4xf32>
  %found = gpt.embedding %table, %ids : (tensor<8x4xf32>, tensor<1x5xi32>) -> !x
  %x = gpt.dropout %found, %key {rate = 0.5} : (!x, tensor<5xi32>) -> !x
  %up = gpt.read @up : tensor<12x4xf32>
  %packed = gpt.linear %x, %up : (!x, tensor<12x4xf32>) -> tensor<1x5x12xf32>
  %a, %b = gpt.split %packed {dimension = 2} : (tensor<1x5x12xf32>) -> (!h, !h)
  %gated = gpt.swiglu %a, %b : (!h, !h) -> !h
  %h = gpt.dropout %gated, %key {rate = 0.5} : (!h, tensor<5xi32>) -> !h
  %down = gpt.read @down : tensor<4x6xf32>
  %bias = gpt.read @bias : tensor<4xf32>
  %y = gpt.linear %h, %down, %bias : (!h, tensor<4x6xf32>, tensor<4xf32>) -> !x
  gpt.write @out, %y : !x
  return
}

// Log-sum-exps do not add up, so the row is made whole first.
// CHECK-LABEL: func.func @nonlinear_reduction
// CHECK:         gpt.linear
// CHECK:         all_gather over tensor {{.*}} -> tensor<2x5x6xf32>
// CHECK:         gpt.reduce log_sum_exp {{.*}}x12xf32>)
func.func @nonlinear_reduction() {
  %ids = gpt.read @gptc.batch.tokens : tensor<1x5xi32>
  %x = gpt.read @out : !x
  %up = gpt.read @up : tensor<12x4xf32>
  %h = gpt.linear %x, %up : (!x, tensor<12x4xf32>) -> tensor<1x5x12xf32>
  // expected-warning @+1 {{cannot share gpt.reduce along its operand's split dimension, of 12}}
  %y = gpt.reduce log_sum_exp %h : (tensor<1x5x12xf32>) -> tensor<1x5x1xf32>
  gpt.write @wide, %y : tensor<1x5x1xf32>
  return
}

// A whole input is cut for a row-parallel weight, and two partial sums share one reduction.
// CHECK-LABEL: func.func @two_branches
// CHECK:         slice over tensor {{.*}} (tensor<2x5x3xf32>) -> tensor<1x5x3xf32>
// CHECK-NOT:     gpt.collective
// CHECK:         gpt.add
// CHECK:         reduce_scatter
func.func @two_branches() {
  %ids = gpt.read @gptc.batch.tokens : tensor<1x5xi32>
  %h = gpt.read @hidden : !h
  %down = gpt.read @down : tensor<4x6xf32>
  %a = gpt.linear %h, %down : (!h, tensor<4x6xf32>) -> !x
  %b = gpt.linear %h, %down : (!h, tensor<4x6xf32>) -> !x
  %y = gpt.add %a, %b : (!x, !x) -> !x
  gpt.write @out, %y : !x
  return
}
gpt.state input @hidden : !h

// A contribution that every rank has must count once in the later sum.
// CHECK-LABEL: func.func @whole_contribution
// CHECK:         %[[RANK:.*]] = gpt.read @tensor_rank
// CHECK:         %[[ONCE:.*]] = gpt.where eq %[[RANK]]
// CHECK:         gpt.accumulate @bias.gradient, %[[ONCE]]
func.func @whole_contribution() {
  %ids = gpt.read @gptc.batch.tokens : tensor<1x5xi32>
  %bias = gpt.read @bias : tensor<4xf32>
  gpt.accumulate @bias.gradient, %bias : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{has a segment of 5 in dimension 0, which 2 ranks cannot share evenly}}
gpt.state parameter @w : tensor<5x4xf32> role column

// -----

// expected-error @+1 {{has rank 1, which its role cannot split}}
gpt.state parameter @w : tensor<4xf32> role row
