"""The tables of settings hold every key of the installed libraries, each in one group."""

import ast
import inspect
import json
import re
import textwrap
from importlib import import_module

import pytest
import sentence_transformers
import transformers
from sentence_transformers.base.modules import transformer
from sentence_transformers.sentence_transformer import modules

from rushlight.compiler.frontend.huggingface import tables
from rushlight.compiler.frontend.huggingface.generation import UNSET_TOP_K, read_recipe
from rushlight.compiler.frontend.huggingface.settings import Table, keys_in
from rushlight.tasks.generation.recipe import GenerationRecipe
from rushlight.tasks.pooling import POOLING_MODES
from tests import checkpoints

ALL = [
    table for table in (*vars(tables).values(), *tables.MODULES.values()) if type(table) is Table
]


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name for p in parameters if p.kind is not p.VAR_KEYWORD} - {"self"}


def keys_read(function, owner):
    """Each `owner.get("key")`, `owner.pop("key")` and `owner.setdefault("key")`."""
    source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    return set(re.findall(rf"\b{owner}\.(?:get|pop|setdefault)\('([a-z]\w*)'", source))


def test_no_key_is_in_two_groups():
    assert tables.GENERATION in ALL
    for table in ALL:
        listed = [*keys_in(table.applied), *keys_in(table.inert), *table.refused]
        assert len(table.keys) == len(listed)


def test_generation():
    assert set(vars(transformers.GenerationConfig())) <= tables.GENERATION.keys


def test_what_transformers_fills_in_is_what_an_unset_setting_means():
    filled = transformers.GenerationConfig._get_default_generation_params()
    filled = {key: value for key, value in filled.items() if value is not None}
    tables.GENERATION.review(filled)
    del filled["max_length"]  # pipelines make 256 tokens instead, as Rushlight does
    recipe = read_recipe(filled, transformers.LlamaConfig(), 8)
    assert recipe == read_recipe({}, transformers.LlamaConfig(), 8)
    assert recipe == GenerationRecipe(8, [], top_k=UNSET_TOP_K)


def test_tokenizers():
    read = set()
    for base in (transformers.PreTrainedTokenizerBase, transformers.TokenizersBackend):
        read |= keys_read(base.__init__, "kwargs")
    assert "padding_side" in read
    read = {key for key in read if not key.endswith("_token")} - {"tokenizer"}
    assert read <= tables.TOKENIZER_CONFIG.keys
    saved = json.loads(checkpoints.tokenizer().backend_tokenizer.to_str())
    assert set(saved) == tables.TOKENIZER_FILE.keys


def test_image_processors():
    assert set(transformers.ImagesKwargs.__annotations__) <= tables.IMAGE_PROCESSOR.keys


def test_what_pipelines_read_from_a_models_configuration():
    names = """base text_classification text_generation feature_extraction image_classification
        image_feature_extraction"""
    sources = [
        inspect.getsource(import_module(f"transformers.pipelines.{n}")) for n in names.split()
    ]
    read = set(re.findall(r"model\.config\.(\w+)\b(?!\()", "".join(sources)))
    assert "problem_type" in read
    assert read <= tables.MODEL.keys


def test_sentence_transformers():
    first = transformer.Transformer
    assert arguments(first.__init__) - {"model_name_or_path"} <= tables.TRANSFORMER.keys
    assert set(transformer.ProcessingKwargs.__annotations__) == tables.PROCESSING.keys
    for kind, table in tables.MODULES.items():
        assert set(getattr(modules, kind).config_keys) <= table.keys
    assert modules.Pooling.POOLING_MODES == POOLING_MODES
    assert modules.pooling._LEGACY_POOLING_MODE_KWARGS == tables.POOLING_SWITCHES
    read = set()
    for model in (sentence_transformers.SentenceTransformer, sentence_transformers.CrossEncoder):
        for base in model.__mro__:
            if parse := vars(base).get("_parse_model_config"):
                read |= keys_read(parse, "model_config")
    assert "truncate_dim" in read
    assert read <= tables.SENTENCE_MODEL.keys


@pytest.mark.parametrize("name", ["filters", "globals", "tests"])
def test_templates_have_the_names_that_they_have_in_transformers(name):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    from rushlight.tasks.sandbox import compile_template

    ours, theirs = (make("").environment for make in (compile_template, _compile_jinja_template))
    assert set(getattr(ours, name)) == set(getattr(theirs, name))
    assert len(ours.extensions) == len(theirs.extensions)
