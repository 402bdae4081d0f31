"""Everything that an architecture may name. None of it runs code or opens a file."""


def _names(text: str) -> frozenset[str]:
    """Splits at blanks; `Conv#D` stands for Conv1D, Conv2D and Conv3D."""
    return frozenset(name.replace("#", rank) for name in text.split() for rank in "123")


MODELS = _names("Sequential Functional Model")
RECURRENT_LAYERS = _names("Bidirectional ConvLSTM#D GRU LSTM RNN SimpleRNN")
LAYERS = RECURRENT_LAYERS | _names("""
    Activation ActivityRegularization AdaptiveAveragePooling#D AdaptiveMaxPooling#D Add
    AdditiveAttention AlphaDropout Attention AugMix AutoContrast Average AveragePooling#D
    BatchNormalization CategoryEncoding CenterCrop Concatenate Conv#D Conv#DTranspose Cropping#D
    Dense DepthwiseConv1D DepthwiseConv2D Discretization Dot Dropout ELU EinsumDense Embedding
    Equalization Flatten GRUCell GaussianDropout GaussianNoise GlobalAveragePooling#D
    GlobalMaxPooling#D GroupNormalization GroupQueryAttention GroupedQueryAttention HashedCrossing
    Hashing Identity InputLayer IntegerLookup LSTMCell LayerNormalization LeakyReLU Masking
    MaxPooling#D Maximum MelSpectrogram Minimum MultiHeadAttention Multiply Normalization PReLU
    Permute Pipeline RMSNormalization RandAugment RandomBrightness RandomColorDegeneration
    RandomColorJitter RandomContrast RandomCrop RandomElasticTransform RandomErasing RandomFlip
    RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization
    RandomRotation RandomSaturation RandomSharpness RandomShear RandomTranslation RandomZoom ReLU
    RepeatVector Rescaling Reshape Resizing STFTSpectrogram SeparableConv1D SeparableConv2D
    SimpleRNNCell Softmax Solarization SpatialDropout#D SpectralNormalization StackedRNNCells
    Subtract TimeDistributed UnitNormalization UpSampling#D ZeroPadding#D
    ContrastLimitedAdaptiveHistogramEqualization ReversibleEmbedding TernaryDense
""")
# What `a + b`, `x[:, 0]`, masks and `keras.ops` leave in a functional model, by module.
OPERATIONS = {
    "keras.src.ops.numpy": _names("""
        Abs Absolute Add All Any Clip Concatenate Cos Divide Einsum Equal Exp ExpandDims Flip
        GetItem Greater GreaterEqual Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Matmul
        Max Maximum Mean Min Minimum Multiply Negative NotEqual OnesLike Pad Power Prod Repeat
        Reshape Sin Split Sqrt Square Squeeze Stack Std Subtract Sum Swapaxes Tanh Tile Transpose
        TrueDivide Var Where ZerosLike
    """),
    "keras.src.ops.nn": _names("""
        Elu Gelu LeakyRelu LogSoftmax Normalize Relu Relu6 Selu Sigmoid Silu Softmax Softplus
    """),
    "keras.src.ops.core": _names("Cast StopGradient"),
}
ACTIVATIONS = _names("""
    celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu
    linear log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax softplus
    softsign sparse_plus sparse_sigmoid sparsemax squareplus swish tanh tanh_shrink
""")
# By the ending of the argument that takes them.
HELPERS = {
    "initializer": _names("""
        Constant GlorotNormal GlorotUniform HeNormal HeUniform Identity LecunNormal LecunUniform
        Ones Orthogonal RandomNormal RandomUniform TruncatedNormal VarianceScaling Zeros
    """),
    "regularizer": _names("L1 L1L2 L2 OrthogonalRegularizer"),
    "constraint": _names("MaxNorm MinMaxNorm NonNeg UnitNorm"),
}
DTYPES = _names("""
    bfloat16 bool float16 float32 float64 int8 int16 int32 int64 mixed_bfloat16 uint8
""")
