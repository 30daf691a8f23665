"""The rows of which a backend computes nothing. It must compute some part of every other row."""

_NOT_FOR_XNNPACK = """
    activations-float64 attention-float16 attention-float64 bilinear_resizing-float16
    bilinear_resizing-float64 booleans convolutions-float16 convolutions-float64
    convolutions_in_one_and_three_dimensions counted distinct_values factorisations-float64
    float_pairs-float16 float_pairs-float64 gathers-bool gathers-float16 gathers-float32
    gathers-int32 indefinite_cholesky integer_division integer_pairs-int16 integer_pairs-int32
    integer_pairs-int64 integer_pairs-int8 integer_pairs-uint8 integer_scalars
    long_sums_do_not_drift max_pooling_of_ties_and_nan normalisations-float64 out_of_range-embedding
    out_of_range-gather out_of_range-index out_of_range-index_copy out_of_range-index_put
    out_of_range-index_select out_of_range-scatter pooling-float16 pooling-float64 products-float64
    products-int32 promotion real_functions-float16 real_functions-float64 real_functions-int32
    rearrangements-bool rearrangements-float16 rearrangements-int64 rearrangements-uint8
    reductions-bool reductions-float16 reductions-float32 reductions-float64 reductions-int32
    reductions-uint8 reductions_of_scalars_and_empties scalars_and_empties scatters-float16
    scatters-int32 singular_inverse sorting special_functions statistics-float64 writes_into_a_copy
    complex_extremes-complex128 complex_factorisations complex_products-wide complex_rearrangements
    complex_functions-complex64 complex_functions-complex128 fourier_transforms-float64
    regrouped_bytes photographs
""".split()

# XNNPACK is given a part of these, and hands it back on meeting a NaN or an infinity.
_NOT_FINITE = """
    activations-float16 activations-float32 constant_zeros_keep_nan float_pairs-float32
    real_functions-float32 reductions_of_nan_and_infinity
""".split()

_NOT_FOR_VULKAN = """
    activations-float64 bilinear_resizing-float64 convolutions-float64 float_pairs-float64
    normalisations-float64 products-float64 real_functions-float64 special_functions
    complex_functions-complex128 complex_products-wide photographs
""".split()

DECLINED = {"xnnpack": {*_NOT_FOR_XNNPACK, *_NOT_FINITE}, "vulkan": set(_NOT_FOR_VULKAN)}
