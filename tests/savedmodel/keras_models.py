"""Keras 3 models with random weights, calibrated so that their outputs depend on their inputs.

A deep network with fresh weights answers every input alike, and so would hide almost any wrong op.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_VOCABULARY = 50
_SENTENCES = [
    "The quick brown fox, they say, jumps over the lazy dog.",
    "A DOG is no fox!",
    "  naïve   words\tthat nobody has seen  ",
    "",
]


@dataclass(frozen=True)
class Export:
    """A SavedModel, a batch for its one input `x`, and what Keras answers."""

    folder: Path
    inputs: np.ndarray
    outputs: np.ndarray


def _images(rng, *shape):
    """Noise whose brightness and contrast differ by image and by channel, as averaging cannot hide."""
    per_channel = (shape[0], *[1] * (len(shape) - 2), shape[-1])
    low, high = rng.uniform(0, 100, per_channel), rng.uniform(155, 255, per_channel)
    return rng.uniform(low, high, shape).astype(np.float32)


def _tokens(rng):
    """Rows of different lengths, padded with zeros."""
    tokens = rng.integers(1, _VOCABULARY, (4, 12), np.int32)
    return tokens * (np.arange(12) < np.array([[12], [7], [3], [1]]))


def _application(name, **options):
    def build(keras, rng):
        model = getattr(keras.applications, name)(
            weights=None, input_shape=(64, 64, 3), classes=10, classifier_activation=None, **options
        )
        return model, _images(rng, 8, 64, 64, 3)

    return build


def _stack(keras, inputs, *layers):
    return keras.Sequential([keras.Input(inputs.shape[1:], dtype=inputs.dtype.name), *layers]), inputs


def masked_bidirectional_lstm(keras, rng):
    layers = keras.layers
    tokens = keras.Input((12,), dtype="int32")
    mask = keras.ops.not_equal(tokens, 0)
    x = layers.Embedding(_VOCABULARY, 8, embeddings_initializer="he_normal")(tokens)
    x = layers.Bidirectional(layers.LSTM(12, return_sequences=True))(x, mask=mask)
    return keras.Model(tokens, layers.Bidirectional(layers.LSTM(6))(x, mask=mask)), _tokens(rng)


def gru(keras, rng):
    layers = keras.layers
    return _stack(
        keras,
        rng.standard_normal((4, 9, 5), np.float32),
        layers.GRU(12, return_sequences=True),
        layers.GRU(6, reset_after=False, go_backwards=True),
    )


def causal_transformer(keras, rng):
    layers = keras.layers
    tokens = keras.Input((12,), dtype="int32")
    x = layers.Embedding(_VOCABULARY, 16, embeddings_initializer="he_normal")(tokens)
    x = layers.LayerNormalization()(x + rng.standard_normal((12, 16), np.float32) / 4)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(_VOCABULARY, "softmax")(x)), _tokens(rng)


def transposed_convolutions(keras, rng):
    layers = keras.layers
    return _stack(
        keras,
        rng.standard_normal((4, 5, 6, 3), np.float32),
        layers.Conv2DTranspose(8, 3, strides=2, padding="same", activation="relu"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(4, (4, 3), strides=(2, 1), activation="tanh"),
        layers.Conv2DTranspose(2, 3, padding="same"),
    )


def separable_convolutions(keras, rng):
    layers = keras.layers
    return _stack(
        keras,
        rng.standard_normal((4, 17, 16, 3), np.float32),
        layers.SeparableConv2D(8, 3, strides=2, padding="same", depth_multiplier=2, activation="relu"),
        layers.SeparableConv2D(8, 3, dilation_rate=2, padding="same"),
        layers.AveragePooling2D(3, strides=2, padding="same"),
        layers.Reshape((-1, 8)),
        layers.SeparableConv1D(6, 5),
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2),
    )


def convolutions_3d(keras, rng):
    layers = keras.layers
    return _stack(
        keras,
        rng.standard_normal((4, 8, 9, 10, 2), np.float32),
        layers.Conv3D(6, 3, padding="same", activation="relu"),
        layers.BatchNormalization(),
        layers.MaxPooling3D(),
        layers.Conv3DTranspose(4, 3, strides=2),
        layers.AveragePooling3D(2, padding="same"),
        layers.Conv3D(3, 2, strides=(1, 2, 1)),
    )


def text_vectorisation(keras, rng):
    layers = keras.layers
    vectorise = layers.TextVectorization(ngrams=2, output_sequence_length=24)
    vectorise.adapt(_SENTENCES[:2])
    text = keras.Input((1,), dtype="string")
    x = layers.Embedding(vectorise.vocabulary_size(), 8, embeddings_initializer="he_normal")(vectorise(text))
    return keras.Model(text, x), np.array([[sentence.encode()] for sentence in _SENTENCES], object)


BUILDERS = {
    "mobilenet_v2": _application("MobileNetV2", alpha=0.35),
    "mobilenet_v3": _application("MobileNetV3Small"),
    "resnet_50": _application("ResNet50"),
    "efficientnet_b0": _application("EfficientNetB0"),
} | {
    build.__name__: build
    for build in [
        masked_bidirectional_lstm,
        gru,
        causal_transformer,
        transposed_convolutions,
        separable_convolutions,
        convolutions_3d,
        text_vectorisation,
    ]
}
"""`build(keras, rng)` gives a model and a batch of inputs."""


def _calibrate(keras, model, inputs, rng):
    """Moves biases and gains off their neutral values, and fits each batch normalisation to the batch."""
    for weight in model.trainable_weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign_add(rng.uniform(-0.1, 0.1, weight.shape).astype(np.float32))
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for norm in norms:
        norm.momentum = 0.0
    if norms:
        model(inputs, training=True)


def export(name, folder, builders=BUILDERS):
    """Builds the named model, the same every time, and writes it as a SavedModel."""
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    model, inputs = builders[name](keras, rng)
    batch = tf.constant(inputs)
    _calibrate(keras, model, batch, rng)
    signature = [tf.TensorSpec((None, *inputs.shape[1:]), batch.dtype, name="x")]
    model.export(str(folder), format="tf_saved_model", input_signature=signature, verbose=False)
    return Export(Path(folder), inputs, model(batch, training=False).numpy())
