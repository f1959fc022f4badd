// RUN: gptc-opt %s --gpt-lower-precision | FileCheck %s --implicit-check-not=loss_scale
// RUN: gptc-opt %s --gpt-lower-precision=fp16 --gpt-autodiff | FileCheck %s --check-prefix=FP16

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!ids = tensor<4xi32>
!heads = tensor<1x4x1x8xf32>

// Masters stay f32. A scalar, and what is no parameter, get no copy.
// CHECK:      gpt.state parameter @w : tensor<8x8xf32>
// CHECK-NEXT: gpt.state copy @w.copy : tensor<8x8xbf16> of @w
// CHECK-NEXT: gpt.state parameter @scalar
// CHECK-NEXT: gpt.state input @data
// CHECK-NEXT: gpt.state output @out
// CHECK-NEXT: func.func
// FP16:       gpt.state gradient @w.gradient : tensor<8x8xf32> of @w
// FP16:       gpt.state counter @loss_scale
gpt.state parameter @w : !w
gpt.state parameter @scalar : tensor<f32>
gpt.state input @data : !x
gpt.state output @out : !x

// The residual stream has 16 bits, and the loss 32.
// CHECK-SAME:  @residual
// CHECK:         gpt.read @w.copy : tensor<8x8xbf16>
// CHECK-NEXT:    gpt.embedding {{.*}} -> tensor<4x8xbf16>
// CHECK-NEXT:    gpt.linear {{.*}} -> tensor<4x8xbf16>
// CHECK-NEXT:    gpt.add {{.*}} -> tensor<4x8xbf16>
// CHECK-NEXT:    gpt.cross_entropy {{.*}} -> tensor<f32>

// The scale enters the loss's own gradient, and weights' gradients are made in f32.
// FP16-LABEL: func.func @residual
// FP16:         %[[SCALE:.*]] = gpt.read @loss_scale
// FP16:         %[[SEED:.*]] = gpt.mul %{{.*}}, %[[SCALE]]
// FP16:         gpt.cross_entropy_grad %{{.*}}, %[[SEED]] {{.*}} -> tensor<4x8xf16>
// FP16-NEXT:    %[[DW:.*]] = gpt.matmul {{.*}} (tensor<4x8xf16>, tensor<4x8xf16>) -> tensor<8x8xf32>
// FP16-NEXT:    gpt.accumulate @w.gradient, %[[DW]]
// FP16:         gpt.embedding_grad {{.*}} -> tensor<8x8xf32>
func.func @residual(%t: !ids, %seed: tensor<f32>) {
  %w = gpt.read @w : !w
  %x = gpt.embedding %w, %t : (!w, !ids) -> !x
  %h = gpt.linear %x, %w : (!x, !w) -> !x
  %y = gpt.add %x, %h : (!x, !x) -> !x
  %loss = gpt.cross_entropy %y, %t : (!x, !ids) -> tensor<f32>
  gpt.backward %loss, %seed : tensor<f32>, tensor<f32>
  return
}

// CHECK-LABEL: func.func @meets_f32
// CHECK:         %[[DATA:.*]] = gpt.read @data
// CHECK-NEXT:    %[[NARROW:.*]] = gpt.convert %[[DATA]] {{.*}}-> tensor<4x8xbf16>
// CHECK-NEXT:    %[[H:.*]] = gpt.linear %[[NARROW]]
// CHECK-NEXT:    %[[WIDE:.*]] = gpt.convert %[[H]] {{.*}}-> tensor<4x8xf32>
// CHECK-NEXT:    gpt.write @out, %[[WIDE]]
func.func @meets_f32() {
  %w = gpt.read @w : !w
  %data = gpt.read @data : !x
  %h = gpt.linear %data, %w : (!x, !w) -> !x
  gpt.write @out, %h : !x
  return
}

// Positions beyond 256 would not survive bf16, and statistics are exponents.
// CHECK-LABEL: func.func @tables_and_statistics_stay_f32
// CHECK:         gpt.rotary_table {{.*}} : tensor<4x1x4xf32>
// CHECK-NEXT:    gpt.rotary {{.*}} (tensor<1x4x1x8xbf16>, tensor<4x1x4xf32>, tensor<4x1x4xf32>) -> tensor<1x4x1x8xbf16>
// CHECK-NEXT:    gpt.attention {{.*}} -> (tensor<1x4x1x8xbf16>, tensor<1x1x4xf32>)
func.func @tables_and_statistics_stay_f32(%t: tensor<1x4x1xi32>) {
  %w = gpt.read @w : !w
  %x = gpt.embedding %w, %t : (!w, tensor<1x4x1xi32>) -> !heads
  %cos, %sin = gpt.rotary_table {frequencies = array<f32: 1.0, 0.3, 0.1, 0.03>}
      : tensor<4x1x4xf32>, tensor<4x1x4xf32>
  %q = gpt.rotary %x, %cos, %sin : (!heads, tensor<4x1x4xf32>, tensor<4x1x4xf32>) -> !heads
  %o, %statistics = gpt.attention %q, %q, %x {scale = 1.0}
      : (!heads, !heads, !heads) -> (!heads, tensor<1x1x4xf32>)
  return
}

// CHECK-LABEL: func.func @no_parameter
// CHECK-NOT:     bf16
func.func @no_parameter() {
  %data = gpt.read @data : !x
  %scalar = gpt.read @scalar : tensor<f32>
  %0 = gpt.mul %data, %scalar : (!x, tensor<f32>) -> !x
  gpt.write @out, %0 : !x
  return
}

// Only the log decay needs the softplus and its negation. The sigmoid has another user too.
// CHECK-LABEL: func.func @gates_stay_f32
// CHECK:         %[[WIDE:.*]] = gpt.convert %{{.*}} : (tensor<1x4x1xbf16>) -> tensor<1x4x1xf32>
// CHECK-NEXT:    gpt.softplus %[[WIDE]] {{.*}} -> tensor<1x4x1xf32>
// CHECK-NEXT:    %[[G:.*]] = gpt.neg {{.*}} -> tensor<1x4x1xf32>
// CHECK-NEXT:    %[[ROUNDED:.*]] = gpt.sigmoid {{.*}} -> tensor<1x4x1xbf16>
// CHECK-NEXT:    %[[BETA:.*]] = gpt.convert %[[ROUNDED]]
// CHECK-NEXT:    gpt.gated_delta_rule {{.*}} %[[G]], %[[BETA]] {{.*}} -> (tensor<1x4x1x8xbf16>, tensor<1x1x1x8x8xf32>)
!gates = tensor<1x4x1xf32>
func.func @gates_stay_f32(%t: tensor<1x4x1xi32>) {
  %w = gpt.read @w : !w
  %x = gpt.embedding %w, %t : (!w, tensor<1x4x1xi32>) -> !heads
  %0:2 = gpt.split %x {dimension = 3} : (!heads) -> (tensor<1x4x1x1xf32>, tensor<1x4x1x7xf32>)
  %a = gpt.reshape %0#0 : (tensor<1x4x1x1xf32>) -> !gates
  %1 = gpt.softplus %a : (!gates) -> !gates
  %g = gpt.neg %1 : (!gates) -> !gates
  %beta = gpt.sigmoid %a : (!gates) -> !gates
  %2:2 = gpt.gated_delta_rule %x, %x, %x, %g, %beta
      : (!heads, !heads, !heads, !gates, !gates) -> (!heads, tensor<1x1x1x8x8xf32>)
  %3 = gpt.exp %beta : (!gates) -> !gates
  return
}
