#here = loc("model.py":3:4)
module attributes {note = "tab\09 quote\22 t nil ; (", tf.devices = []} {
  func.func private @declared(tensor<f32>)
  func.func @main(%x: tensor<f32> loc("x"), %p: i1) -> tensor<f32> {
    %y:2 = "my.pair"(%x) <{inherent = 1 : i32}> ({}, {
      "my.end"() : () -> ()
    }) {flag, raw = #my.thing<"a\\b">} : (tensor<f32>) -> (tensor<f32>, !my.type<t>) loc(#here)
    cf.cond_br %p, ^done(%y#0 : tensor<f32>), ^other
  ^other:
    cf.br ^done(%x : tensor<f32>)
  ^done(%r: tensor<f32>):
    func.return %r : tensor<f32>
  }
}
{-# dialect_resources: {builtin: {blob: "0x0400000001"}} #-}
