// RUN: gptc-opt %s '--gpt-group-parameters=globs=0:h.0.*,1:h.*,1:gain' --gpt-choose-matrices | FileCheck %s
// RUN: not gptc-opt %s --gpt-group-parameters=globs=0:h.0.q 2>&1 | FileCheck %s --check-prefix=PART
// RUN: not gptc-opt %s '--gpt-group-parameters=globs=0:h.*,1:h.1.up' 2>&1 | FileCheck %s --check-prefix=TAKEN

// PART: names 'h.0.q' but not 'h.0.k'
// TAKEN: matches no parameter that is trained and in no earlier group

// The first group that names a parameter has it. Muon takes each part of a packed matrix apart, and
// leaves out what is frozen, looked up or the head.
// CHECK:      @table : tensor<8x2xf32>{{$}}
// CHECK-NEXT: @qk : {{.*}} group 0 matrices [3, 1]{{$}}
// CHECK-NEXT: @h.1.up : tensor<2x4xf32> group 1 matrices [2]{{$}}
// CHECK-NEXT: @h.1.down : tensor<2x2xf32> frozen{{$}}
// CHECK-NEXT: @gain : tensor<2xf32> group 1{{$}}
gpt.state parameter @table : tensor<8x2xf32>
gpt.state parameter @qk : tensor<4x2xf32>
    external [#gpt.external<"h.0.q", rows 3>, #gpt.external<"h.0.k", rows 1>]
gpt.state parameter @h.1.up : tensor<2x4xf32>
gpt.state parameter @h.1.down : tensor<2x2xf32> frozen
gpt.state parameter @gain : tensor<2xf32>

!ids = tensor<?x4xi32>
!x = tensor<?x4x2xf32>
!logits = tensor<?x4x8xf32>
func.func @forward(%tokens: !ids, %targets: !ids) -> (tensor<f32>, !logits) {
  %table = gpt.read @table : tensor<8x2xf32>
  %qk = gpt.read @qk : tensor<4x2xf32>
  %up = gpt.read @h.1.up : tensor<2x4xf32>
  %down = gpt.read @h.1.down : tensor<2x2xf32>
  %0 = gpt.embedding %table, %tokens : (tensor<8x2xf32>, !ids) -> !x
  %1 = gpt.linear %0, %qk : (!x, tensor<4x2xf32>) -> tensor<?x4x4xf32>
  %2 = gpt.linear %1, %up : (tensor<?x4x4xf32>, tensor<2x4xf32>) -> !x
  %3 = gpt.linear %2, %down : (!x, tensor<2x2xf32>) -> !x
  %logits = gpt.linear %3, %table : (!x, tensor<8x2xf32>) -> !logits
  %loss = gpt.cross_entropy %logits, %targets : (!logits, !ids) -> tensor<f32>
  return %loss, %logits : tensor<f32>, !logits
}
