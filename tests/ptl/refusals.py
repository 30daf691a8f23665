"""The OpInfo entries whose traces give no answer, by the words of their refusal."""

NOT_TRACEABLE = "PyTorch cannot run, trace or save it"

_NAMES_BY_REASON = {
    NOT_TRACEABLE: """
        allclose arange equal fill gradient item jiterator_2inputs_2outputs
        jiterator_4inputs_with_extra_args jiterator_binary jiterator_binary_return_by_ref
        jiterator_unary resize_ resize_as_ sparse.mm.reduce sparse.sampled_addmm
    """,
    "the model was saved in training mode": """
        nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
        nn.functional.dropout3d nn.functional.feature_alpha_dropout.with_train
        nn.functional.multi_head_attention_forward
    """,
    "bicubic sampling on a grid is not implemented": "grid_sampler_2d nn.functional.grid_sample",
    "the element type with the code 15 is not implemented": "bfloat16",
    # An argument is copied, so it has no storage beyond its own elements.
    "as_strided reaches elements": "as_strided.partial_views",
    # One sample's input has no dimension for channels.
    "the layer has 0 channels": "nn.functional.batch_norm",
    "uses operators that this release lacks": """
        H _batch_norm_with_update _chunk_cat _native_batch_norm_legit _segment_reduce.lengths
        _segment_reduce.offsets _softmax_backward_data _unsafe_masked_index
        _unsafe_masked_index_put_accumulate addbmm addr alias_copy all aminmax angle argsort
        as_strided_copy as_strided_scatter atleast_1d atleast_2d atleast_3d bernoulli block_diag
        cartesian_prod cauchy chalf column_stack combinations conj_physical corrcoef cov cross
        cumulative_trapezoid diag_embed diagflat diagonal_copy diagonal_scatter diff
        digamma dist dsplit dstack empty_permuted empty_strided erfinv expand_copy exponential
        fft.fft fft.fft2 fft.fftn fft.fftshift fft.hfft fft.hfft2 fft.hfftn fft.ifft fft.ifft2
        fft.ifftn fft.ifftshift fft.ihfft fft.ihfft2 fft.ihfftn fft.irfft fft.irfft2 fft.irfftn
        fft.rfft fft.rfft2 fft.rfftn float_power frexp geometric geqrf grid_sampler_3d hash_tensor
        heaviside histc histogram histogramdd hsplit i0 igamma igammac index_reduce.amax
        index_reduce.amin index_reduce.mean index_reduce.prod inner isin isneginf isposinf isreal
        kron ldexp linalg.cholesky linalg.cond linalg.cross linalg.det linalg.diagonal linalg.eig
        linalg.eigh linalg.eigvals linalg.eigvalsh linalg.householder_product linalg.inv
        linalg.ldl_factor linalg.ldl_factor_ex linalg.ldl_solve linalg.lstsq
        linalg.lstsq.grad_oriented linalg.lu_factor linalg.matrix_norm linalg.matrix_power
        linalg.matrix_rank linalg.matrix_rank.hermitian linalg.multi_dot linalg.norm
        linalg.norm.subgradients_at_zero linalg.pinv linalg.pinv.hermitian linalg.pinv.singular
        linalg.slogdet linalg.solve linalg.solve_ex linalg.svd linalg.svdvals linalg.tensorinv
        linalg.tensorsolve linalg.vander linalg.vecdot linspace.tensor_overload log_normal
        logaddexp2 logcumsumexp logdet logspace.tensor_overload lu lu_solve mH
        matrix_exp max_pool2d_with_indices_backward median mode msort multinomial
        mvlgamma.mvlgamma_p_1 mvlgamma.mvlgamma_p_3 mvlgamma.mvlgamma_p_5 nanmean nanmedian
        nanquantile nansum narrow_copy native_batch_norm native_dropout_backward native_group_norm
        native_layer_norm new_empty_strided nn.functional.binary_cross_entropy
        nn.functional.binary_cross_entropy_with_logits nn.functional.cosine_embedding_loss
        nn.functional.cross_entropy nn.functional.ctc_loss nn.functional.fractional_max_pool2d
        nn.functional.fractional_max_pool3d nn.functional.hinge_embedding_loss
        nn.functional.huber_loss nn.functional.kl_div nn.functional.l1_loss
        nn.functional.linear_cross_entropy nn.functional.linear_cross_entropy.chunked
        nn.functional.linear_cross_entropy.chunked_none nn.functional.margin_ranking_loss
        nn.functional.mse_loss nn.functional.multi_margin_loss nn.functional.multilabel_margin_loss
        nn.functional.nll_loss nn.functional.pdist nn.functional.poisson_nll_loss
        nn.functional.smooth_l1_loss nn.functional.soft_margin_loss
        nn.functional.triplet_margin_loss nonzero_static norm.nuc normal normal.number_mean ormqr
        pca_lowrank permute_copy pinverse polar polygamma.polygamma_n_0 polygamma.polygamma_n_1
        polygamma.polygamma_n_2 polygamma.polygamma_n_3 polygamma.polygamma_n_4 put qr quantile
        randint randint_like renorm scatter searchsorted signal.windows.kaiser special.airy_ai
        special.bessel_j0 special.bessel_j1 special.bessel_y0 special.bessel_y1
        special.chebyshev_polynomial_t special.chebyshev_polynomial_u special.chebyshev_polynomial_v
        special.chebyshev_polynomial_w special.entr special.erfcx special.hermite_polynomial_h
        special.hermite_polynomial_he special.i0e special.i1 special.i1e
        special.laguerre_polynomial_l special.legendre_polynomial_p special.log_ndtr
        special.modified_bessel_i0 special.modified_bessel_i1 special.modified_bessel_k0
        special.modified_bessel_k1 special.ndtr special.ndtri
        special.polygamma.special_polygamma_n_0 special.scaled_modified_bessel_k0
        special.scaled_modified_bessel_k1 special.shifted_chebyshev_polynomial_t
        special.shifted_chebyshev_polynomial_u special.shifted_chebyshev_polynomial_v
        special.shifted_chebyshev_polynomial_w special.spherical_bessel_j0 special.xlog1py
        special.zeta split_with_sizes_copy squeeze_copy std_mean std_mean.unbiased stft sum_to_size
        svd svd_lowrank t_copy take_along_dim to_sparse torch.ops.aten._safe_softmax.default trace
        transpose_copy trapezoid trapz unbind_copy unfold_copy unique unique_consecutive
        unsqueeze_copy var_mean var_mean.unbiased vdot view_copy vsplit xlogy
    """,
}

REFUSALS = {name: reason for reason, names in _NAMES_BY_REASON.items() for name in names.split()}
