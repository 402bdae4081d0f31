"""Changes to how a built model computes that leave its results as they are."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.tensorflow.rnn import rnn

_CONVOLUTIONS = (keras.layers.Conv1D, keras.layers.Conv2D, keras.layers.Conv3D)
_POOLINGS = (keras.layers.MaxPooling1D, keras.layers.MaxPooling2D, keras.layers.MaxPooling3D)
_NEVER_FALLING = (keras.activations.relu, keras.activations.linear)


def rewrite_for_speed(model: Any) -> None:
    lower_einsums(model)
    for layer in model._flatten_layers():
        if isinstance(layer, keras.Model):
            for convolution, pooling in _sole_consumers(layer):
                if _can_pool_first(convolution, pooling):
                    _pool_before_activating(convolution, pooling)
        elif type(layer) is keras.layers.LSTM and _can_project_first(layer):
            _project_inputs_at_once(layer)


def lower_einsums(model: Any) -> None:
    """ONNX gets a general einsum as dozens of operations, which reshape the kernel at each call."""
    for layer in model._flatten_layers():
        if type(layer) is keras.layers.EinsumDense and layer.equation in _PRODUCTS:
            layer.call = partial(_einsum_dense, layer)


def _einsum_dense(layer: Any, inputs: Any, training: bool | None = None) -> Any:
    product = _PRODUCTS[layer.equation](inputs, tf.convert_to_tensor(layer.kernel))
    return layer.activation(product if layer.bias is None else product + layer.bias)


def _shared_input(x: Any, kernel: Any) -> Any:
    members, inputs, units = kernel.shape
    side_by_side = tf.reshape(tf.transpose(kernel, (1, 0, 2)), (inputs, members * units))
    return tf.reshape(x @ side_by_side, (-1, members, units))


def _each_its_own(x: Any, kernel: Any) -> Any:
    return tf.transpose(tf.transpose(x, (1, 0, 2)) @ kernel, (1, 0, 2))


# The equations of tabular.networks.
_PRODUCTS: dict[str, Callable[[Any, Any], Any]] = {
    "bf,fi->bfi": lambda x, kernel: tf.expand_dims(x, 2) * kernel,
    "bf,f->bf": tf.multiply,
    "bfi,fi->bfi": tf.multiply,
    "bi,kio->bko": _shared_input,
    "bki,kio->bko": _each_its_own,
}


def _sole_consumers(model: Any) -> list[tuple[Any, Any]]:
    """Pairs of layers, each called once, where only the second sees what the first gives."""
    if isinstance(model, keras.Sequential):
        return list(pairwise(model.layers))
    outputs = [tensor._keras_history.operation for tensor in model.outputs]
    return [
        (layer, layer._outbound_nodes[0].operation)
        for layer in model.layers
        if len(layer._inbound_nodes) == len(layer._outbound_nodes) == 1
        and len(layer._outbound_nodes[0].operation._inbound_nodes) == 1
        and layer not in outputs
    ]


def _can_pool_first(convolution: Any, pooling: Any) -> bool:
    return (
        type(convolution) in _CONVOLUTIONS
        and type(pooling) in _POOLINGS
        and convolution.activation in _NEVER_FALLING
        and convolution.activity_regularizer is None
        and convolution.data_format == pooling.data_format == "channels_last"
        and convolution.compute_dtype == pooling.compute_dtype == "float32"
    )


def _pool_before_activating(convolution: Any, pooling: Any) -> None:
    """Bias and ReLU do not change which value is largest, and pooling leaves far fewer values."""
    pool = pooling.call

    def convolve(inputs: Any) -> Any:
        return convolution.convolution_op(inputs, convolution.kernel)

    def pool_and_activate(inputs: Any) -> Any:
        pooled = pool(inputs)
        if convolution.use_bias:
            pooled = tf.nn.bias_add(pooled, convolution.bias)
        return convolution.activation(pooled)

    convolution.call, pooling.call = convolve, pool_and_activate


def _can_project_first(lstm: Any) -> bool:
    return not (lstm.dropout or lstm.recurrent_dropout) and lstm.compute_dtype == "float32"


def _project_inputs_at_once(lstm: Any) -> None:
    """One large product before the loop over time is quicker than a small one in each step."""
    cell = lstm.cell

    def loop(sequences: Any, initial_state: Any, mask: Any, training: bool = False) -> Any:
        # Read inside the loop, the variable would be saved at every step for the gradient.
        recurrent_kernel = keras.ops.convert_to_tensor(cell.recurrent_kernel)

        def step(projected: Any, states: Any) -> Any:
            gates = tf.split(projected + tf.matmul(states[0], recurrent_kernel), 4, axis=1)
            carry, output_gate = cell._compute_carry_and_output_fused(gates, states[1])
            output = output_gate * cell.activation(carry)
            return output, [output, carry]

        projected = keras.ops.matmul(tf.transpose(sequences, (1, 0, 2)), cell.kernel)
        if cell.use_bias:
            projected += cell.bias
        return rnn(
            step,
            tf.transpose(projected, (1, 0, 2)),  # which cancels the loop's own transposition
            initial_state,
            go_backwards=lstm.go_backwards,
            mask=mask[0] if keras.tree.is_nested(mask) else mask,
            unroll=lstm.unroll,
            input_length=sequences.shape[1],
            zero_output_for_mask=lstm.zero_output_for_mask,
            return_all_outputs=lstm.return_sequences,
        )

    lstm.inner_loop = loop
