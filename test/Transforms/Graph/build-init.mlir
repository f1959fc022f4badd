// RUN: gptc-opt %s --gpt-build-init | FileCheck %s --implicit-check-not='gpt.write'

gpt.state input @random : tensor<5xi32>
gpt.state input @rate : tensor<f32>
gpt.state parameter @padded : tensor<8x4xf32> init #gpt.normal<0.5> rows 5 within @flat at 0
gpt.state parameter @next : tensor<8x4xf32> init #gpt.normal<0.25> within @flat at 64
gpt.state parameter @gain : tensor<4xf32> init #gpt.fill<1.0>
gpt.state gradient @member : tensor<4xf32> within @flat at 128
gpt.state parameter @flat : tensor<1x1024xf32>

// Inputs are left alone, and a flat state is cleared before its members are set.
// CHECK-LABEL: func.func @init
// CHECK:         gpt.write @flat
// CHECK:         %[[ROWS:.*]] = gpt.constant 5.000000e+00
// CHECK:         gpt.uniform {{.*}} site = 0 : i64
// CHECK:         gpt.uniform {{.*}} site = 1 : i64
// CHECK:         gpt.constant late 5.000000e-01
// CHECK:         %[[INDEX:.*]] = gpt.iota 0
// CHECK:         %[[ROW:.*]] = gpt.convert %[[INDEX]]
// CHECK:         %[[MASKED:.*]] = gpt.where lt %[[ROW]], %[[ROWS]]
// CHECK:         gpt.write @padded, %[[MASKED]]
// CHECK:         gpt.uniform {{.*}} site = 2 : i64
// CHECK-NOT:     gpt.where
// CHECK:         gpt.write @next
// CHECK:         gpt.constant 1.000000e+00
// CHECK:         gpt.write @gain

// A copy is made from its master, and not cleared first.
// CHECK-LABEL: func.func @refresh
// CHECK-NEXT:    %[[MASTER:.*]] = gpt.read @gain
// CHECK-NEXT:    %[[COPY:.*]] = gpt.convert %[[MASTER]]
// CHECK-NEXT:    gpt.write @gain.copy, %[[COPY]]
gpt.state copy @gain.copy : tensor<4xbf16> of @gain
