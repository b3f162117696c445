# The built-in target profiles. Policies name them, so a name is never removed.

# From docs/operators.md of github.com/onnx/onnx-tensorrt, as it stood for TensorRT 10.15.
tensorrt-10.15: &tensorrt
  name: TensorRT 10.15
  note: >-
    This is a static check, not an engine build: TensorRT also restricts some operators'
    attributes and types, and plugins add operators.
  min_opset: 9
  max_opset: 24
  tensors_only: true
  operators: [
    Abs, Acos, Acosh, Add, And, ArgMax, ArgMin, Asin, Asinh, Atan, Atanh, Attention, AveragePool,
    BatchNormalization, BlackmanWindow, Cast, CastLike, Ceil, Celu, Clip, Concat, Constant,
    ConstantOfShape, Conv, ConvTranspose, Cos, Cosh, CumSum, DeformConv, DepthToSpace,
    DequantizeLinear, Div, Dropout, Einsum, Elu, Equal, Erf, Exp, Expand, EyeLike, Flatten, Floor,
    Gather, GatherElements, GatherND, Gelu, Gemm, GlobalAveragePool, GlobalLpPool, GlobalMaxPool,
    Greater, GreaterOrEqual, GridSample, GroupNormalization, GRU, HammingWindow, HannWindow,
    HardSigmoid, HardSwish, Hardmax, Identity, If, ImageScaler, InstanceNormalization, IsInf, IsNaN,
    LayerNormalization, LeakyRelu, Less, LessOrEqual, Log, LogSoftmax, Loop, LRN, LSTM,
    LpNormalization, LpPool, MatMul, Max, MaxPool, Mean, MeanVarianceNormalization, Min, Mish, Mod,
    Mul, Neg, NonMaxSuppression, NonZero, Not, OneHot, Or, Pad, ParametricSoftplus, Pow, PRelu,
    QuantizeLinear, RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike, Range,
    Reciprocal, ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
    ReduceProd, ReduceSum, ReduceSumSquare, Relu, Reshape, Resize, ReverseSequence,
    RMSNormalization, RNN, RoiAlign, RotaryEmbedding, Round, STFT, ScaledTanh, Scan, Scatter,
    ScatterElements, ScatterND, Selu, Shape, Shrink, Sigmoid, Sign, Sin, Sinh, Size, Slice, Softmax,
    Softplus, Softsign, SpaceToDepth, Split, Sqrt, Squeeze, Sub, Sum, Tan, Tanh, TensorScatter,
    ThresholdedRelu, Tile, TopK, Transpose, Trilu, Unsqueeze, Upsample, Where, Xor
  ]
tensorrt: *tensorrt

triton:
  name: Triton
  note: This checks the interface alone. What else loads depends on the server's onnxruntime.
  triton_config: true

# The newest versions that the last patch of each release loads.
onnxruntime-1.15: {name: onnxruntime 1.15, max_ir_version: 9, max_opset: 18, max_ml_opset: 3}
onnxruntime-1.16: {name: onnxruntime 1.16, max_ir_version: 9, max_opset: 19, max_ml_opset: 3}
onnxruntime-1.17: {name: onnxruntime 1.17, max_ir_version: 9, max_opset: 20, max_ml_opset: 4}
onnxruntime-1.18: {name: onnxruntime 1.18, max_ir_version: 10, max_opset: 21, max_ml_opset: 5}
onnxruntime-1.19: {name: onnxruntime 1.19, max_ir_version: 10, max_opset: 21, max_ml_opset: 5}
onnxruntime-1.20: {name: onnxruntime 1.20, max_ir_version: 10, max_opset: 21, max_ml_opset: 5}
onnxruntime-1.21: {name: onnxruntime 1.21, max_ir_version: 10, max_opset: 22, max_ml_opset: 5}
onnxruntime-1.22: {name: onnxruntime 1.22, max_ir_version: 10, max_opset: 22, max_ml_opset: 5}
onnxruntime-1.23: {name: onnxruntime 1.23, max_ir_version: 11, max_opset: 23, max_ml_opset: 5}
onnxruntime-1.24: {name: onnxruntime 1.24, max_ir_version: 13, max_opset: 25, max_ml_opset: 5}
onnxruntime-1.25: {name: onnxruntime 1.25, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.26: {name: onnxruntime 1.26, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.27: {name: onnxruntime 1.27, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.28: {name: onnxruntime 1.28, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.29: {name: onnxruntime 1.29, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.30: {name: onnxruntime 1.30, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.31: {name: onnxruntime 1.31, max_ir_version: 13, max_opset: 26, max_ml_opset: 5}
onnxruntime-1.32: {name: onnxruntime 1.32, max_ir_version: 14, max_opset: 28, max_ml_opset: 5}
