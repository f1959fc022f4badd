// RUN: gptc-opt %s -split-input-file --gpt-pad-vocabulary=multiple=8 | FileCheck %s

// CHECK:       @tied : tensor<8x4xf32> role vocabulary rows 5
// CHECK-NEXT:  @other : tensor<5x4xf32>{{$}}
// CHECK-LABEL: func.func @tied_head
// CHECK-SAME:    -> (tensor<f32>, tensor<3x8xf32>)
// CHECK:         gpt.cross_entropy {{.*}} {classes = 5 : i64}
gpt.state parameter @tied : tensor<5x4xf32> role vocabulary
gpt.state parameter @other : tensor<5x4xf32>
func.func @tied_head(%ids: tensor<3xi32>) -> (tensor<f32>, tensor<3x5xf32>) {
  %w = gpt.read @tied : tensor<5x4xf32>
  %x = gpt.embedding %w, %ids : (tensor<5x4xf32>, tensor<3xi32>) -> tensor<3x4xf32>
  %logits = gpt.linear %x, %w : (tensor<3x4xf32>, tensor<5x4xf32>) -> tensor<3x5xf32>
  %loss = gpt.cross_entropy %logits, %ids : (tensor<3x5xf32>, tensor<3xi32>) -> tensor<f32>
  return %loss, %logits : tensor<f32>, tensor<3x5xf32>
}

// -----

// CHECK:       @seen : tensor<5x4xf32> role vocabulary{{$}}
// CHECK-NEXT:  @aligned : tensor<16x4xf32> role vocabulary{{$}}
// CHECK-LABEL: func.func @padding_would_be_seen
gpt.state parameter @seen : tensor<5x4xf32> role vocabulary
gpt.state parameter @aligned : tensor<16x4xf32> role vocabulary
func.func @padding_would_be_seen(%x: tensor<3x4xf32>) -> tensor<3x1xf32> {
  %w = gpt.read @seen : tensor<5x4xf32>
  %logits = gpt.linear %x, %w : (tensor<3x4xf32>, tensor<5x4xf32>) -> tensor<3x5xf32>
  %0 = gpt.reduce log_sum_exp %logits : (tensor<3x5xf32>) -> tensor<3x1xf32>
  return %0 : tensor<3x1xf32>
}
