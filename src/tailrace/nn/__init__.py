"""`tf.nn`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.nn.convolution import atrous_conv2d as atrous_conv2d
    from tailrace._src.api.nn.convolution import atrous_conv2d_transpose as atrous_conv2d_transpose
    from tailrace._src.api.nn.pooling import avg_pool as avg_pool
    from tailrace._src.api.nn.pooling import avg_pool1d as avg_pool1d
    from tailrace._src.api.nn.pooling import avg_pool2d as avg_pool2d
    from tailrace._src.api.nn.pooling import avg_pool3d as avg_pool3d
    from tailrace._src.api.nn.layers import batch_normalization as batch_normalization
    from tailrace._src.api.nn.layers import bias_add as bias_add
    from tailrace._src.distribute.losses import compute_average_loss as compute_average_loss
    from tailrace._src.api.nn.convolution import conv1d as conv1d
    from tailrace._src.api.nn.convolution import conv1d_transpose as conv1d_transpose
    from tailrace._src.api.nn.convolution import conv2d as conv2d
    from tailrace._src.api.nn.convolution import conv2d_transpose as conv2d_transpose
    from tailrace._src.api.nn.convolution import conv3d as conv3d
    from tailrace._src.api.nn.convolution import conv3d_transpose as conv3d_transpose
    from tailrace._src.api.nn.convolution import conv_transpose as conv_transpose
    from tailrace._src.api.nn.convolution import convolution as convolution
    from tailrace._src.api.nn.activations import crelu as crelu
    from tailrace._src.api.nn.ctc_decoders import ctc_beam_search_decoder as ctc_beam_search_decoder
    from tailrace._src.api.nn.ctc_decoders import ctc_greedy_decoder as ctc_greedy_decoder
    from tailrace._src.api.nn.ctc import ctc_loss as ctc_loss
    from tailrace._src.api.nn.layers import depth_to_space as depth_to_space
    from tailrace._src.api.nn.convolution import depthwise_conv2d as depthwise_conv2d
    from tailrace._src.api.nn.morphology import dilation2d as dilation2d
    from tailrace._src.api.nn.layers import dropout as dropout
    from tailrace._src.api.nn.activations import elu as elu
    from tailrace._src.api.nn.layers import embedding_lookup as embedding_lookup
    from tailrace._src.api.nn.bags import embedding_lookup_sparse as embedding_lookup_sparse
    from tailrace._src.api.nn.morphology import erosion2d as erosion2d
    from tailrace.nn import experimental as experimental
    from tailrace._src.api.nn.activations import gelu as gelu
    from tailrace._src.api.math.ranking import in_top_k as in_top_k
    from tailrace._src.api.nn.losses import l2_loss as l2_loss
    from tailrace._src.api.math.clipping import l2_normalize as l2_normalize
    from tailrace._src.api.nn.activations import leaky_relu as leaky_relu
    from tailrace._src.api.nn.layers import local_response_normalization as local_response_normalization
    from tailrace._src.api.nn.losses import log_poisson_loss as log_poisson_loss
    from tailrace._src.api.nn.activations import log_softmax as log_softmax
    from tailrace._src.api.nn.layers import local_response_normalization as _lrn; lrn = _lrn
    from tailrace._src.api.nn.pooling import max_pool as max_pool
    from tailrace._src.api.nn.pooling import max_pool1d as max_pool1d
    from tailrace._src.api.nn.pooling import max_pool2d as max_pool2d
    from tailrace._src.api.nn.pooling import max_pool3d as max_pool3d
    from tailrace._src.api.nn.pooling import max_pool_with_argmax as max_pool_with_argmax
    from tailrace._src.api.nn.layers import moments as moments
    from tailrace._src.api.nn.sampling import nce_loss as nce_loss
    from tailrace._src.api.nn.pooling import pool as pool
    from tailrace._src.api.nn.activations import relu as relu
    from tailrace._src.api.nn.activations import relu6 as relu6
    from tailrace._src.api.nn.bags import safe_embedding_lookup_sparse as safe_embedding_lookup_sparse
    from tailrace._src.api.nn.sampling import sampled_softmax_loss as sampled_softmax_loss
    from tailrace._src.distribute.losses import scale_regularization_loss as scale_regularization_loss
    from tailrace._src.api.nn.activations import selu as selu
    from tailrace._src.api.nn.convolution import separable_conv2d as separable_conv2d
    from tailrace._src.api.math.elementary import sigmoid as sigmoid
    from tailrace._src.api.nn.losses import sigmoid_cross_entropy_with_logits as sigmoid_cross_entropy_with_logits
    from tailrace._src.api.nn.activations import silu as silu
    from tailrace._src.api.nn.activations import softmax as softmax
    from tailrace._src.api.nn.losses import softmax_cross_entropy_with_logits as softmax_cross_entropy_with_logits
    from tailrace._src.api.math.elementary import softplus as softplus
    from tailrace._src.api.nn.activations import softsign as softsign
    from tailrace._src.api.array.blocks import space_to_batch as space_to_batch
    from tailrace._src.api.nn.layers import space_to_depth as space_to_depth
    from tailrace._src.api.nn.losses import sparse_softmax_cross_entropy_with_logits as sparse_softmax_cross_entropy_with_logits
    from tailrace._src.api.nn.activations import silu as _swish; swish = _swish
    from tailrace._src.api.math.elementary import tanh as tanh
    from tailrace._src.api.math.ranking import top_k as top_k
    from tailrace._src.api.nn.losses import weighted_cross_entropy_with_logits as weighted_cross_entropy_with_logits
    from tailrace._src.api.nn.layers import weighted_moments as weighted_moments
    from tailrace._src.api.math.reductions import zero_fraction as zero_fraction

_public.install(globals(), {
    "atrous_conv2d": "api.nn.convolution:atrous_conv2d",
    "atrous_conv2d_transpose": "api.nn.convolution:atrous_conv2d_transpose",
    "avg_pool": "api.nn.pooling:avg_pool",
    "avg_pool1d": "api.nn.pooling:avg_pool1d",
    "avg_pool2d": "api.nn.pooling:avg_pool2d",
    "avg_pool3d": "api.nn.pooling:avg_pool3d",
    "batch_normalization": "api.nn.layers:batch_normalization",
    "bias_add": "api.nn.layers:bias_add",
    "compute_average_loss": "distribute.losses:compute_average_loss",
    "conv1d": "api.nn.convolution:conv1d",
    "conv1d_transpose": "api.nn.convolution:conv1d_transpose",
    "conv2d": "api.nn.convolution:conv2d",
    "conv2d_transpose": "api.nn.convolution:conv2d_transpose",
    "conv3d": "api.nn.convolution:conv3d",
    "conv3d_transpose": "api.nn.convolution:conv3d_transpose",
    "conv_transpose": "api.nn.convolution:conv_transpose",
    "convolution": "api.nn.convolution:convolution",
    "crelu": "api.nn.activations:crelu",
    "ctc_beam_search_decoder": "api.nn.ctc_decoders:ctc_beam_search_decoder",
    "ctc_greedy_decoder": "api.nn.ctc_decoders:ctc_greedy_decoder",
    "ctc_loss": "api.nn.ctc:ctc_loss",
    "depth_to_space": "api.nn.layers:depth_to_space",
    "depthwise_conv2d": "api.nn.convolution:depthwise_conv2d",
    "dilation2d": "api.nn.morphology:dilation2d",
    "dropout": "api.nn.layers:dropout",
    "elu": "api.nn.activations:elu",
    "embedding_lookup": "api.nn.layers:embedding_lookup",
    "embedding_lookup_sparse": "api.nn.bags:embedding_lookup_sparse",
    "erosion2d": "api.nn.morphology:erosion2d",
    "experimental": "",
    "gelu": "api.nn.activations:gelu",
    "in_top_k": "api.math.ranking:in_top_k",
    "l2_loss": "api.nn.losses:l2_loss",
    "l2_normalize": "api.math.clipping:l2_normalize",
    "leaky_relu": "api.nn.activations:leaky_relu",
    "local_response_normalization": "api.nn.layers:local_response_normalization",
    "log_poisson_loss": "api.nn.losses:log_poisson_loss",
    "log_softmax": "api.nn.activations:log_softmax",
    "lrn": "api.nn.layers:local_response_normalization",
    "max_pool": "api.nn.pooling:max_pool",
    "max_pool1d": "api.nn.pooling:max_pool1d",
    "max_pool2d": "api.nn.pooling:max_pool2d",
    "max_pool3d": "api.nn.pooling:max_pool3d",
    "max_pool_with_argmax": "api.nn.pooling:max_pool_with_argmax",
    "moments": "api.nn.layers:moments",
    "nce_loss": "api.nn.sampling:nce_loss",
    "pool": "api.nn.pooling:pool",
    "relu": "api.nn.activations:relu",
    "relu6": "api.nn.activations:relu6",
    "safe_embedding_lookup_sparse": "api.nn.bags:safe_embedding_lookup_sparse",
    "sampled_softmax_loss": "api.nn.sampling:sampled_softmax_loss",
    "scale_regularization_loss": "distribute.losses:scale_regularization_loss",
    "selu": "api.nn.activations:selu",
    "separable_conv2d": "api.nn.convolution:separable_conv2d",
    "sigmoid": "api.math.elementary:sigmoid",
    "sigmoid_cross_entropy_with_logits": "api.nn.losses:sigmoid_cross_entropy_with_logits",
    "silu": "api.nn.activations:silu",
    "softmax": "api.nn.activations:softmax",
    "softmax_cross_entropy_with_logits": "api.nn.losses:softmax_cross_entropy_with_logits",
    "softplus": "api.math.elementary:softplus",
    "softsign": "api.nn.activations:softsign",
    "space_to_batch": "api.array.blocks:space_to_batch",
    "space_to_depth": "api.nn.layers:space_to_depth",
    "sparse_softmax_cross_entropy_with_logits": "api.nn.losses:sparse_softmax_cross_entropy_with_logits",
    "swish": "api.nn.activations:silu",
    "tanh": "api.math.elementary:tanh",
    "top_k": "api.math.ranking:top_k",
    "weighted_cross_entropy_with_logits": "api.nn.losses:weighted_cross_entropy_with_logits",
    "weighted_moments": "api.nn.layers:weighted_moments",
    "zero_fraction": "api.math.reductions:zero_fraction",
})
