// RUN: eqsat opt %s -split-input-file -verify-diagnostics -eqsat-simplify-tokens | FileCheck %s

// %a and %b are independent, so both stay. %c follows %a, and %d follows everything.
// CHECK-LABEL: func @laws
// CHECK-NEXT: %[[A:.*]] = "mhlo.send"(%arg0, %arg1)
// CHECK-NEXT: %[[SECOND:.*]] = "mhlo.send"(%arg0, %arg1)
// CHECK-NEXT: %[[C:.*]] = "mhlo.send"(%arg0, %[[A]])
// CHECK-NEXT: %[[JOINED:.*]] = mhlo.after_all %[[SECOND]], %[[C]] :
// CHECK-NEXT: %[[D:.*]] = "mhlo.send"(%arg0, %[[JOINED]])
// CHECK-NEXT: return %[[D]]
func.func @laws(%x: tensor<f32>, %t: !mhlo.token) -> !mhlo.token {
  %a = "mhlo.send"(%x, %t) {channel_handle = #mhlo.channel_handle<handle = 1, type = 2>, is_host_transfer = true} : (tensor<f32>, !mhlo.token) -> !mhlo.token
  %b = "mhlo.send"(%x, %t) {channel_handle = #mhlo.channel_handle<handle = 2, type = 2>, is_host_transfer = true} : (tensor<f32>, !mhlo.token) -> !mhlo.token
  %c = "mhlo.send"(%x, %a) {channel_handle = #mhlo.channel_handle<handle = 3, type = 2>, is_host_transfer = true} : (tensor<f32>, !mhlo.token) -> !mhlo.token
  %inner = mhlo.after_all %a, %b : !mhlo.token
  %outer = mhlo.after_all %inner, %b, %c : !mhlo.token
  %d = "mhlo.send"(%x, %outer) {channel_handle = #mhlo.channel_handle<handle = 4, type = 2>, is_host_transfer = true} : (tensor<f32>, !mhlo.token) -> !mhlo.token
  %last = mhlo.after_all %t, %d, %d : !mhlo.token
  func.return %last : !mhlo.token
}
