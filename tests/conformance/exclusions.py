"""The entries that count neither for nor against a backend, and why.

They still run, and may neither crash nor give a wrong shape or dtype. Complex results are
compared in full.
"""

_NAMES_BY_REASON = {
    "random": """
        bernoulli cauchy exponential geometric log_normal multinomial normal normal.in_place
        normal.number_mean rand_like randint randint_like randn randn_like uniform
        nn.functional.alpha_dropout nn.functional.dropout nn.functional.dropout2d
        nn.functional.dropout3d nn.functional.feature_alpha_dropout.with_train
        nn.functional.rrelu pca_lowrank svd_lowrank
    """,
    "uninitialised": """
        empty empty_like empty_permuted empty_strided new_empty new_empty_strided
    """,
    "sparse": "sparse.mm.reduce sparse.sampled_addmm to_sparse",
    "complex": """
        cdouble cfloat chalf complex polar view_as_complex linalg.eig linalg.eigvals stft
        fft.fft fft.fft2 fft.fftn fft.ifft fft.ifft2 fft.ifftn fft.ihfft fft.ihfft2 fft.ihfftn
        fft.rfft fft.rfft2 fft.rfftn
    """,
    # The sign of each singular vector and eigenvector is the library's choice.
    "not unique": "linalg.eigh linalg.svd svd",
}

_DROPOUT_POSITION = 10

SET_ASIDE = {name: reason for reason, names in _NAMES_BY_REASON.items() for name in names.split()}


def has_definite_values(name, sample):
    """Whether eager's values, and not only its shapes, are the one right answer."""
    if SET_ASIDE.get(name, "complex") != "complex":
        return False
    if name == "nn.functional.multi_head_attention_forward":
        return not sample.args[_DROPOUT_POSITION]
    if "fractional_max_pool" in name:
        return sample.kwargs.get("_random_samples") is not None
    return not sample.kwargs.get("dropout_p")


def reports_failure(name, results):
    """A function such as cholesky_ex gives a status in place of an error, and then no values."""
    return name.endswith("_ex") and bool(results[-1].any())
