"""`tf.nn`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.nn_convolution import atrous_conv2d as atrous_conv2d
    from tailrace._src.api.nn_convolution import atrous_conv2d_transpose as atrous_conv2d_transpose
    from tailrace._src.api.nn_pooling import avg_pool as avg_pool
    from tailrace._src.api.nn_pooling import avg_pool1d as avg_pool1d
    from tailrace._src.api.nn_pooling import avg_pool2d as avg_pool2d
    from tailrace._src.api.nn_pooling import avg_pool3d as avg_pool3d
    from tailrace._src.api.nn_layers import batch_normalization as batch_normalization
    from tailrace._src.api.nn_layers import bias_add as bias_add
    from tailrace._src.distribute.losses import compute_average_loss as compute_average_loss
    from tailrace._src.api.nn_convolution import conv1d as conv1d
    from tailrace._src.api.nn_convolution import conv1d_transpose as conv1d_transpose
    from tailrace._src.api.nn_convolution import conv2d as conv2d
    from tailrace._src.api.nn_convolution import conv2d_transpose as conv2d_transpose
    from tailrace._src.api.nn_convolution import conv3d as conv3d
    from tailrace._src.api.nn_convolution import conv3d_transpose as conv3d_transpose
    from tailrace._src.api.nn_convolution import conv_transpose as conv_transpose
    from tailrace._src.api.nn_convolution import convolution as convolution
    from tailrace._src.api.nn_activations import crelu as crelu
    from tailrace._src.api.nn_ctc import ctc_loss as ctc_loss
    from tailrace._src.api.nn_layers import depth_to_space as depth_to_space
    from tailrace._src.api.nn_convolution import depthwise_conv2d as depthwise_conv2d
    from tailrace._src.api.nn_layers import dropout as dropout
    from tailrace._src.api.nn_activations import elu as elu
    from tailrace._src.api.nn_layers import embedding_lookup as embedding_lookup
    from tailrace.nn import experimental as experimental
    from tailrace._src.api.nn_activations import gelu as gelu
    from tailrace._src.api.math_ranking import in_top_k as in_top_k
    from tailrace._src.api.nn_losses import l2_loss as l2_loss
    from tailrace._src.api.math_clipping import l2_normalize as l2_normalize
    from tailrace._src.api.nn_activations import leaky_relu as leaky_relu
    from tailrace._src.api.nn_layers import local_response_normalization as local_response_normalization
    from tailrace._src.api.nn_losses import log_poisson_loss as log_poisson_loss
    from tailrace._src.api.nn_activations import log_softmax as log_softmax
    from tailrace._src.api.nn_layers import local_response_normalization as lrn
    from tailrace._src.api.nn_pooling import max_pool as max_pool
    from tailrace._src.api.nn_pooling import max_pool1d as max_pool1d
    from tailrace._src.api.nn_pooling import max_pool2d as max_pool2d
    from tailrace._src.api.nn_pooling import max_pool3d as max_pool3d
    from tailrace._src.api.nn_pooling import max_pool_with_argmax as max_pool_with_argmax
    from tailrace._src.api.nn_layers import moments as moments
    from tailrace._src.api.nn_sampling import nce_loss as nce_loss
    from tailrace._src.api.nn_pooling import pool as pool
    from tailrace._src.api.nn_activations import relu as relu
    from tailrace._src.api.nn_activations import relu6 as relu6
    from tailrace._src.api.nn_sampling import sampled_softmax_loss as sampled_softmax_loss
    from tailrace._src.distribute.losses import scale_regularization_loss as scale_regularization_loss
    from tailrace._src.api.nn_activations import selu as selu
    from tailrace._src.api.nn_convolution import separable_conv2d as separable_conv2d
    from tailrace._src.api.math_elementary import sigmoid as sigmoid
    from tailrace._src.api.nn_losses import sigmoid_cross_entropy_with_logits as sigmoid_cross_entropy_with_logits
    from tailrace._src.api.nn_activations import silu as silu
    from tailrace._src.api.nn_activations import softmax as softmax
    from tailrace._src.api.nn_losses import softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits
    from tailrace._src.api.math_elementary import softplus as softplus
    from tailrace._src.api.nn_activations import softsign as softsign
    from tailrace._src.api.blocks import space_to_batch as space_to_batch
    from tailrace._src.api.nn_layers import space_to_depth as space_to_depth
    from tailrace._src.api.nn_losses import sparse_softmax_cross_entropy_with_logits as sparse_softmax_cross_entropy_with_logits
    from tailrace._src.api.nn_activations import silu as swish
    from tailrace._src.api.math_elementary import tanh as tanh
    from tailrace._src.api.math_ranking import top_k as top_k
    from tailrace._src.api.nn_losses import weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits
    from tailrace._src.api.nn_layers import weighted_moments as weighted_moments
    from tailrace._src.api.math_reductions import zero_fraction as zero_fraction

__all__ = [
    "atrous_conv2d",
    "atrous_conv2d_transpose",
    "avg_pool",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_normalization",
    "bias_add",
    "compute_average_loss",
    "conv1d",
    "conv1d_transpose",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "conv_transpose",
    "convolution",
    "crelu",
    "ctc_loss",
    "depth_to_space",
    "depthwise_conv2d",
    "dropout",
    "elu",
    "embedding_lookup",
    "experimental",
    "gelu",
    "in_top_k",
    "l2_loss",
    "l2_normalize",
    "leaky_relu",
    "local_response_normalization",
    "log_poisson_loss",
    "log_softmax",
    "lrn",
    "max_pool",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool_with_argmax",
    "moments",
    "nce_loss",
    "pool",
    "relu",
    "relu6",
    "sampled_softmax_loss",
    "scale_regularization_loss",
    "selu",
    "separable_conv2d",
    "sigmoid",
    "sigmoid_cross_entropy_with_logits",
    "silu",
    "softmax",
    "softmax_cross_entropy_with_logits",
    "softplus",
    "softsign",
    "space_to_batch",
    "space_to_depth",
    "sparse_softmax_cross_entropy_with_logits",
    "swish",
    "tanh",
    "top_k",
    "weighted_cross_entropy_with_logits",
    "weighted_moments",
    "zero_fraction",
]

_public.install(globals(), {
    "atrous_conv2d": "api.nn_convolution:atrous_conv2d",
    "atrous_conv2d_transpose": "api.nn_convolution:atrous_conv2d_transpose",
    "avg_pool": "api.nn_pooling:avg_pool",
    "avg_pool1d": "api.nn_pooling:avg_pool1d",
    "avg_pool2d": "api.nn_pooling:avg_pool2d",
    "avg_pool3d": "api.nn_pooling:avg_pool3d",
    "batch_normalization": "api.nn_layers:batch_normalization",
    "bias_add": "api.nn_layers:bias_add",
    "compute_average_loss": "distribute.losses:compute_average_loss",
    "conv1d": "api.nn_convolution:conv1d",
    "conv1d_transpose": "api.nn_convolution:conv1d_transpose",
    "conv2d": "api.nn_convolution:conv2d",
    "conv2d_transpose": "api.nn_convolution:conv2d_transpose",
    "conv3d": "api.nn_convolution:conv3d",
    "conv3d_transpose": "api.nn_convolution:conv3d_transpose",
    "conv_transpose": "api.nn_convolution:conv_transpose",
    "convolution": "api.nn_convolution:convolution",
    "crelu": "api.nn_activations:crelu",
    "ctc_loss": "api.nn_ctc:ctc_loss",
    "depth_to_space": "api.nn_layers:depth_to_space",
    "depthwise_conv2d": "api.nn_convolution:depthwise_conv2d",
    "dropout": "api.nn_layers:dropout",
    "elu": "api.nn_activations:elu",
    "embedding_lookup": "api.nn_layers:embedding_lookup",
    "experimental": "",
    "gelu": "api.nn_activations:gelu",
    "in_top_k": "api.math_ranking:in_top_k",
    "l2_loss": "api.nn_losses:l2_loss",
    "l2_normalize": "api.math_clipping:l2_normalize",
    "leaky_relu": "api.nn_activations:leaky_relu",
    "local_response_normalization": "api.nn_layers:local_response_normalization",
    "log_poisson_loss": "api.nn_losses:log_poisson_loss",
    "log_softmax": "api.nn_activations:log_softmax",
    "lrn": "api.nn_layers:local_response_normalization",
    "max_pool": "api.nn_pooling:max_pool",
    "max_pool1d": "api.nn_pooling:max_pool1d",
    "max_pool2d": "api.nn_pooling:max_pool2d",
    "max_pool3d": "api.nn_pooling:max_pool3d",
    "max_pool_with_argmax": "api.nn_pooling:max_pool_with_argmax",
    "moments": "api.nn_layers:moments",
    "nce_loss": "api.nn_sampling:nce_loss",
    "pool": "api.nn_pooling:pool",
    "relu": "api.nn_activations:relu",
    "relu6": "api.nn_activations:relu6",
    "sampled_softmax_loss": "api.nn_sampling:sampled_softmax_loss",
    "scale_regularization_loss": "distribute.losses:scale_regularization_loss",
    "selu": "api.nn_activations:selu",
    "separable_conv2d": "api.nn_convolution:separable_conv2d",
    "sigmoid": "api.math_elementary:sigmoid",
    "sigmoid_cross_entropy_with_logits": "api.nn_losses:sigmoid_cross_entropy_with_logits",
    "silu": "api.nn_activations:silu",
    "softmax": "api.nn_activations:softmax",
    "softmax_cross_entropy_with_logits": "api.nn_losses:softmax_cross_entropy_with_logits",
    "softplus": "api.math_elementary:softplus",
    "softsign": "api.nn_activations:softsign",
    "space_to_batch": "api.blocks:space_to_batch",
    "space_to_depth": "api.nn_layers:space_to_depth",
    "sparse_softmax_cross_entropy_with_logits": "api.nn_losses:sparse_softmax_cross_entropy_with_logits",
    "swish": "api.nn_activations:silu",
    "tanh": "api.math_elementary:tanh",
    "top_k": "api.math_ranking:top_k",
    "weighted_cross_entropy_with_logits": "api.nn_losses:weighted_cross_entropy_with_logits",
    "weighted_moments": "api.nn_layers:weighted_moments",
    "zero_fraction": "api.math_reductions:zero_fraction",
})
