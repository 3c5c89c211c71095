"""Which HLO ops share a custom form, and which attributes are properties."""

from __future__ import annotations

from eqsat.ops.table import BUILT_IN_OPS

HLO_DIALECTS = ("mhlo", "stablehlo")


def _ops(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


def hlo_ops(names: str) -> list[str]:
    """The ops of these short names, in both HLO dialects."""
    return [f"{dialect}.{name}" for name in names.split() for dialect in HLO_DIALECTS]


HLO_UNARY = hlo_ops(
    "abs cbrt ceil convert cosine count_leading_zeros exponential exponential_minus_one floor "
    "imag log log_plus_one logistic negate not popcnt real round_nearest_afz round_nearest_even "
    "rsqrt sign sine sqrt tan tanh"
)
HLO_BINARY = hlo_ops(
    "add and atan2 divide maximum minimum multiply or power remainder shift_left "
    "shift_right_arithmetic shift_right_logical subtract xor"
)
HLO_SAME_TYPE = [
    *HLO_UNARY,
    *HLO_BINARY,
    *hlo_ops("clamp uniform_dequantize uniform_quantize"),
    *[f"mhlo.{name}" for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh")],
    "mhlo.copy",
    "mhlo.erf",
]
"""Written with one type if all operands and the result have it, and otherwise with a signature."""
HLO_FUNCTIONAL = hlo_ops(
    "add_dependency bitcast bitcast_convert dynamic_pad dynamic_reshape dynamic_update_slice "
    "is_finite real_dynamic_slice reshape"
)
"""Always written with a signature."""
CHLO_BROADCASTING = _ops(
    "chlo.broadcast_",
    "add and atan2 compare complex divide maximum minimum multiply next_after or polygamma power "
    "remainder select shift_left shift_right_arithmetic shift_right_logical subtract xor zeta",
)
"""Written with a signature too."""
CHLO_WITH_ARROW = _ops(
    "chlo.",
    "_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj cosh digamma erf erf_inv "
    "erfc is_inf is_neg_inf is_pos_inf lgamma next_after polygamma sinh square tan zeta",
) + _ops("shape.", "shape_of")
"""Written with a signature that has no brackets."""
ARITH_BINARY = _ops(
    "arith.", "addf addi andi divf divsi divui mulf muli ori remf remsi remui subf subi xori"
)

_AXES = r"\[[a-z0-9?, ]*+\]"
CONVOLUTION_AXES = rf"{_AXES} *x *{_AXES} *-> *{_AXES}"
CONVOLUTION_WINDOW = {
    "stride": ("window_strides", "i64", ""),
    "pad": ("padding", "i64", "2x"),
    "lhs_dilate": ("lhs_dilation", "i64", ""),
    "rhs_dilate": ("rhs_dilation", "i64", ""),
    "reverse": ("window_reversal", "i1", ""),
}
"""For each word in a convolution's window: its attribute, element type and inner dimensions."""

_HLO_PROPERTIES = {
    "all_gather": "all_gather_dim channel_handle replica_groups use_global_device_ids",
    "all_reduce": "channel_handle replica_groups use_global_device_ids",
    "all_to_all": "channel_handle concat_dimension replica_groups split_count split_dimension",
    "batch_norm_grad": "epsilon feature_index",
    "batch_norm_inference": "epsilon feature_index",
    "batch_norm_training": "epsilon feature_index",
    "broadcast": "broadcast_sizes",
    "broadcast_in_dim": "broadcast_dimensions",
    "cholesky": "lower",
    "collective_broadcast": "channel_handle replica_groups",
    "collective_permute": "channel_handle source_target_pairs",
    "compare": "compare_type comparison_direction",
    "concatenate": "dimension",
    "constant": "value",
    "cross-replica-sum": "replica_groups",
    "dot": "precision_config",
    "dot_general": "algorithm dot_dimension_numbers precision_config",
    "dynamic_broadcast_in_dim": (
        "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"
    ),
    "dynamic_gather": "dimension_numbers indices_are_sorted",
    "dynamic_iota": "iota_dimension",
    "dynamic_slice": "slice_sizes",
    "einsum": "einsum_config",
    "fft": "fft_length fft_type",
    "gather": "dimension_numbers indices_are_sorted slice_sizes",
    "get_dimension_size": "dimension",
    "get_tuple_element": "index",
    "infeed": "infeed_config layout",
    "iota": "iota_dimension",
    "map": "dimensions",
    "outfeed": "outfeed_config",
    "pad": "edge_padding_high edge_padding_low interior_padding",
    "recv": "channel_handle is_host_transfer source_target_pairs",
    "reduce": "dimensions",
    "reduce_scatter": "channel_handle replica_groups scatter_dimension use_global_device_ids",
    "reduce_window": "base_dilations padding window_dilations window_dimensions window_strides",
    "reverse": "dimensions",
    "rng": "rng_distribution",
    "rng_bit_generator": "rng_algorithm",
    "scatter": "indices_are_sorted scatter_dimension_numbers unique_indices",
    "select_and_scatter": "padding window_dimensions window_strides",
    "send": "channel_handle is_host_transfer source_target_pairs",
    "set_dimension_size": "dimension",
    "slice": "limit_indices start_indices strides",
    "sort": "dimension is_stable",
    "torch_index_select": "batch_dims dim",
    "transpose": "permutation",
    "triangular_solve": "left_side lower transpose_a unit_diagonal",
}
_PROPERTIES = {
    "arith.constant": "value",
    "builtin.module": "sym_name sym_visibility",
    "cf.cond_br": "operandSegmentSizes",
    "chlo.top_k": "k",
    "func.call": "callee",
    "func.func": "arg_attrs function_type res_attrs sym_name sym_visibility",
    "tf_device.cluster": "policy",
    "tf_device.cluster_func": "func",
    "tf_device.launch": "device",
    "tf_device.launch_func": "device func",
    "tf_device.receive": "key src_host",
    "tf_device.remote_run": "callee host",
    "tf_device.replicate": "devices n operandSegmentSizes",
    "tf_device.send": "dst_host key",
    **{name: keys for short, keys in _HLO_PROPERTIES.items() for name in hlo_ops(short)},
}


def declared_properties(name: str) -> frozenset[str]:
    """The attributes that the op's definition declares, as far as they are known."""
    if name in _PROPERTIES:
        return frozenset(_PROPERTIES[name].split())
    return BUILT_IN_OPS[name].properties
