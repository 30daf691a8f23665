"""Each saved setting of a language model, against transformers."""

import json
import random
from dataclasses import asdict, make_dataclass

import jinja2
import numpy as np
import pytest
import torch
import transformers
from transformers.utils.chat_template_utils import render_jinja_template

import rushlight
from rushlight.compiler.frontend.huggingface.generation import read_recipe
from rushlight.compiler.frontend.huggingface.settings import keys_in
from rushlight.compiler.frontend.huggingface.tables import GENERATION
from rushlight.runtime.library import ffi, open_core
from rushlight.tasks.binding.jobs import Job, Session
from rushlight.tasks.binding.values import Value
from rushlight.tasks.chat import ChatTemplate
from tests.checkpoints import save_language_model
from tests.hub.folders import Compiled, edit
from tests.tasks.scripted import recite

pytestmark = pytest.mark.filterwarnings("error::rushlight.CompileWarning")
PROMPT = "the cat"
COUNT = 12
CLEANS_BPE = "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"

# Each takes the prompt's tokens, and those that the model makes with no settings.
GREEDY = [
    lambda prompt, made: {"max_new_tokens": 5},
    lambda prompt, made: {"max_new_tokens": None, "max_length": len(prompt) + 4},
    lambda prompt, made: {"max_time": 0.0},
    lambda prompt, made: {"eos_token_id": [made[3], 999]},
    lambda prompt, made: {"eos_token_id": made[1], "min_new_tokens": 2, "min_length": 99},
    lambda prompt, made: {"eos_token_id": made[1], "min_length": len(prompt) + 2},
    lambda prompt, made: {"eos_token_id": 7, "exponential_decay_length_penalty": [2, 3.0]},
    lambda prompt, made: {"repetition_penalty": 0.3},
    lambda prompt, made: {"encoder_repetition_penalty": 30.0},
    lambda prompt, made: {"repetition_penalty": 0.05, "no_repeat_ngram_size": 2},
    lambda prompt, made: {"repetition_penalty": 0.05, "no_repeat_ngram_size": 1},
    lambda prompt, made: {"repetition_penalty": 0.05, "encoder_no_repeat_ngram_size": 1},
    lambda prompt, made: {"bad_words_ids": [made[2:4], [prompt[0], made[0]], [made[1], 0, 1]]},
    lambda prompt, made: {"bad_words_ids": [[made[2]]], "eos_token_id": made[2]},
    lambda prompt, made: {"sequence_bias": [[[made[1], 9], 50.0], [[made[5]], -9.0]]},
    lambda prompt, made: {"suppress_tokens": [made[2], 999], "remove_invalid_values": True},
    lambda prompt, made: {"begin_suppress_tokens": made[:3]},
    lambda prompt, made: {"forced_eos_token_id": 3},
]
BEAMS = [
    {"num_beams": 3},
    {"num_beams": 2, "length_penalty": 2.0, "early_stopping": True},
    {"num_beams": 2, "length_penalty": 0.0},
    {"num_beams": 2, "length_penalty": -1.0, "early_stopping": "never"},
    {"num_beams": 2, "early_stopping": "never", "repetition_penalty": 1.5},
    {"num_beams": 2, "min_new_tokens": 4, "renormalize_logits": True},
]
DRAWN = [
    {},
    {"top_k": 0, "temperature": 0.6},
    {"top_k": 7, "top_p": 0.8},
    {"top_p": 0.0},
    {"top_h": 0.6, "temperature": 1.5},
    {"min_p": 0.2, "temperature": 2.0},
    {"typical_p": 0.4, "top_k": 0},
    {"epsilon_cutoff": 0.02},
    {"eta_cutoff": 0.05, "top_k": 0},
    {"top_p": 0.95, "min_p": 0.02, "typical_p": 0.8, "epsilon_cutoff": 0.02, "eta_cutoff": 0.03},
]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings") / "llama"
    save_language_model(folder)
    edit(folder / GENERATION.file, max_new_tokens=COUNT)
    return Compiled(folder, context=96)


@pytest.fixture
def folder(llama, tmp_path):
    return llama.copy(tmp_path)


@pytest.fixture(scope="module")
def plain(llama):
    return ours(rushlight.load(llama.path))


def ours(model, prompt=PROMPT, raw=True, **options):
    reply = rushlight.generate(model, prompt, raw=raw, **options)
    list(reply)
    return reply


def theirs(folder, prompt, **options):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    made = model.generate(torch.tensor([prompt]), **options)
    return made if "output_scores" in options else made[0, len(prompt) :].tolist()


def test_every_applied_key_has_a_case():
    cases = [*DRAWN, *BEAMS, *(case([0] * 9, [0] * 9) for case in GREEDY)]
    tested_alone = {"do_sample", "stop_strings", "forced_bos_token_id"}
    tested_alone |= {"decoder_start_token_id", "bos_token_id"}  # with models that have an encoder
    assert {key for case in cases for key in case} | tested_alone == set(
        keys_in(GENERATION.applied)
    )


@pytest.mark.parametrize("case", GREEDY, ids=lambda case: "+".join(case([0] * 9, [0] * 9)))
def test_greedy_tokens(llama, folder, plain, case):
    edit(folder / GENERATION.file, **case(plain.prompt_tokens, plain.tokens))
    reply = ours(llama.with_settings_of(folder))
    assert reply.tokens == theirs(folder, plain.prompt_tokens) != plain.tokens


@pytest.mark.parametrize("settings", BEAMS, ids="+".join)
def test_beams(llama, folder, plain, settings):
    edit(folder / GENERATION.file, eos_token_id=list(range(0, 256, 9)), **settings)
    reply = ours(llama.with_settings_of(folder))
    assert reply.tokens == theirs(folder, plain.prompt_tokens) != plain.tokens


def test_the_caller_chooses_between_beams_and_draws(llama, folder, plain):
    edit(folder / GENERATION.file, num_beams=3)
    model = llama.with_settings_of(folder)
    assert ours(model, num_beams=1).tokens == ours(model, top_k=1).tokens == plain.tokens
    assert ours(model, num_beams=2).tokens == theirs(folder, plain.prompt_tokens, num_beams=2)
    for options in {"num_beams": 2, "temperature": 0.5}, {"num_beams": 0}:
        with pytest.raises(rushlight.InputError, match="num_beams"):
            ours(model, **options)


def test_each_limit_ends_a_search(llama, folder, plain):
    edit(folder / GENERATION.file, num_beams=2)
    model = llama.with_settings_of(folder)
    full = ours(model, [5] * 94)
    assert (len(full.tokens), full.finish_reason) == (3, "context")
    assert ours(model, max_tokens=0).tokens == []
    edit(folder / GENERATION.file, max_time=0.0)
    late = ours(llama.with_settings_of(folder))
    assert (late.tokens, late.finish_reason) == (plain.tokens[:1], "max_time")


def test_a_forced_first_token(llama, folder):
    edit(folder / GENERATION.file, forced_bos_token_id=9)
    second = theirs(folder, [5])[1]
    edit(folder / GENERATION.file, begin_suppress_tokens=[second])
    tokens = ours(llama.with_settings_of(folder), [5]).tokens
    assert tokens == theirs(folder, [5])
    assert tokens[0] == 9
    assert tokens[1] != second


@pytest.mark.parametrize("settings", DRAWN, ids="+".join)
def test_the_distribution_of_draws(llama, plain, settings):
    settings = {"do_sample": True, **settings}
    outputs = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
    made = theirs(llama.folder, plain.prompt_tokens, **settings, **outputs)
    recipe = read_recipe(settings, transformers.AutoConfig.from_pretrained(llama.folder), 96)
    recipe = Value(asdict(recipe))
    for logits, scores in zip(made.logits, made.scores, strict=True):
        weights, given = np.zeros(256), ffi.from_buffer("float[]", logits.numpy())
        arguments = recipe.pointer, given, 256, ffi.from_buffer("double[]", weights)
        Job(Session({})).call(open_core().rl_weigh_tokens, *arguments)
        np.testing.assert_allclose(weights / weights.sum(), scores[0].softmax(0), atol=1e-6)


def test_the_callers_options_win_and_the_rest_stay(llama, folder, plain):
    edit(folder / GENERATION.file, temperature=1e-4, max_new_tokens=3)
    model = llama.with_settings_of(folder)
    assert ours(model, top_p=1.0, seed=0).tokens == plain.tokens[:3]
    assert len(ours(model, max_tokens=256).tokens) > 80

    def drawn(**options):
        return {
            ours(model, temperature=50, max_tokens=1, seed=n, **options).tokens[0]
            for n in range(99)
        }

    assert len(drawn()) <= 50 < len(drawn(top_k=0))


def test_a_prompt_beyond_max_length_is_refused(llama, folder):
    edit(folder / GENERATION.file, max_new_tokens=None, max_length=4)
    with pytest.raises(rushlight.InputError, match=r"max_length.*--max-tokens"):
        ours(llama.with_settings_of(folder))


@pytest.mark.parametrize(("stop", "text"), [("cd", "ab"), ("ta", "a"), ("d<end>e", "abcde")])
def test_stop_strings(llama, folder, stop, text):
    """The second begins in the prompt, and the third holds a special token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    edit(folder / "tokenizer_config.json", eos_token="<end>")
    saved = (folder / "tokenizer.json").read_text()
    (folder / "tokenizer.json").write_text(saved.replace('"~":', '"<end>":'))
    script = tokenizer("tabcd~efg")["input_ids"]
    biases = [[script[n : n + 2], 99.0] for n in range(len(script) - 1)]
    edit(folder / GENERATION.file, stop_strings=stop, sequence_bias=biases)
    reply = ours(llama.with_settings_of(folder))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert reply.tokens == theirs(folder, reply.prompt_tokens, tokenizer=tokenizer)
    assert (reply.text, reply.finish_reason) == (text, "stop")


@pytest.mark.parametrize(
    "settings",
    [
        {"num_beams": 3, "do_sample": True},
        {"num_beams": 4, "num_beam_groups": 2},
        {"guidance_scale": 2.0},
        {"watermarking_config": {"bias": 2.5}},
        {"cache_implementation": "quantized"},
        {"bad_words_ids": [[256]]},
        {"min_p": 3},
    ],
    ids="+".join,
)
def test_a_setting_that_is_not_followed_refuses_only_generation(llama, folder, settings):
    edit(folder / GENERATION.file, **settings)
    with pytest.warns(rushlight.CompileWarning, match=min(settings)):
        model = llama.with_settings_of(folder)
    with pytest.raises(rushlight.InputError, match=min(settings)):
        ours(model)
    assert model.run("prefill", np.array([1, 2]), 0).shape == (256,)


def test_settings_that_do_nothing_are_no_obstacle(llama, folder, plain):
    edit(folder / GENERATION.file, num_beams=1, length_penalty=2.0, cache_implementation="hybrid")
    assert ours(llama.with_settings_of(folder)).tokens == plain.tokens


@pytest.mark.parametrize("file", [GENERATION.file, "tokenizer_config.json"])
def test_an_unknown_key_is_reported(llama, folder, plain, file):
    edit(folder / file, novelty=2)
    with pytest.warns(rushlight.CompileWarning, match=f"{file} has novelty"):
        assert ours(llama.with_settings_of(folder)).tokens == plain.tokens


def test_a_key_of_a_later_transformers_is_refused(llama, folder, monkeypatch):
    monkeypatch.setattr(Config := transformers.GenerationConfig, "__init__", with_novelty(Config))
    edit(folder / GENERATION.file, novelty=2)
    with pytest.warns(rushlight.CompileWarning, match="novelty.*does not generate"):
        llama.with_settings_of(folder)


def with_novelty(config_class):
    original = config_class.__init__

    def initialize(self, novelty=None, **settings):
        original(self, **settings)
        self.novelty = novelty

    return initialize


def test_a_prefix_does_not_count_towards_max_length(llama, folder):
    edit(folder / "config.json", prefix="the ")
    edit(folder / GENERATION.file, max_new_tokens=None, max_length=8, do_sample=False)
    [made] = transformers.pipeline("text-generation", str(folder))("cat", return_tensors=True)
    reply = ours(llama.with_settings_of(folder), "cat")
    assert reply.prompt_tokens + reply.tokens == made["generated_token_ids"]


def test_settings_in_an_older_config_json(llama, folder, plain):
    (folder / GENERATION.file).unlink()
    edit(folder / "config.json", suppress_tokens=plain.tokens[:1], prefix="the ")
    reply = ours(llama.with_settings_of(folder), "cat", max_tokens=1)
    assert reply.prompt_tokens == plain.prompt_tokens
    assert reply.tokens == theirs(folder, plain.prompt_tokens, max_new_tokens=1) != plain.tokens[:1]


@pytest.mark.parametrize(
    ("tokenizer", "text"),
    [
        ({}, "a ."),
        ({"clean_up_tokenization_spaces": True}, "a ."),
        ({"clean_up_tokenization_spaces": True, CLEANS_BPE: True}, "a."),
        ({"response_template": {"fields": {}}}, "a~ ."),
    ],
)
def test_the_text_is_the_pipelines(llama, folder, tokenizer, text):
    script = transformers.AutoTokenizer.from_pretrained(folder)("ta~ .")["input_ids"]
    biases = [[script[n : n + 2], 99.0] for n in range(4)]
    edit(folder / GENERATION.file, sequence_bias=biases, do_sample=False, max_new_tokens=4)
    edit(folder / "tokenizer_config.json", eos_token="~", **tokenizer)
    [made] = transformers.pipeline("text-generation", str(folder))(PROMPT, return_full_text=False)
    assert ours(llama.with_settings_of(folder)).text == made["generated_text"] == text


def test_only_a_text_with_a_marker_that_python_code_handles_is_refused(llama, folder):
    vocabulary = {piece: n for n, piece in enumerate(["<unk>", "<s>", "</s>", *"▁theca"])}
    transformers.CodeLlamaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    model = llama.with_settings_of(folder)
    assert ours(model).tokens
    with pytest.raises(rushlight.InputError, match="<FILL_ME>"):
        ours(model, "the <FILL_ME> cat")


def test_spaces_are_cleaned_as_transformers_cleans_them_in_any_pieces(llama, folder):
    edit(folder / "tokenizer_config.json", clean_up_tokenization_spaces=True, **{CLEANS_BPE: True})
    tokenizer, draws = transformers.AutoTokenizer.from_pretrained(folder), random.Random(0)
    model = llama.with_settings_of(folder)
    for _ in range(100):
        parts = [" ", " ", "'", "n", "t", "s", ".", "ve", "word", " n't", "é"]
        text = "".join(draws.choices(parts, k=9))
        pieces = recite(model, tokenizer(text)["input_ids"])
        assert "".join(pieces) == tokenizer.clean_up_tokenization(text)


USER = {"role": "user", "content": "hi"}


@pytest.mark.parametrize(
    ("template", "messages"),
    [
        ("{% set n = namespace(a=1) %}{% set n.a = dict(b=2) %}{{ n.a | tojson }}", [USER]),
        ("{% set a = 1 %}{% generation %}{% set a = 2 %}x{% endgeneration %}{{ a }}", [USER]),
        (
            "{{ 'name' in messages[0] }}{{ messages[0].thinking }}",
            [{**USER, "name": None, "reasoning": "r"}],
        ),
        (
            "{% for m in messages %}{{ m.content }}|{% endfor %}",
            [USER, {"role": "assistant", "content": "So "}],
        ),
        (
            "{% for m in messages %}{{ m.content | trim }}|{% endfor %}",
            [USER, {"role": "assistant", "content": "So "}],
        ),
    ],
)
def test_a_chat_begins_as_in_the_pipeline(llama, folder, template, messages):
    (folder / "chat_template.jinja").write_text(template)
    pipeline = transformers.pipeline("text-generation", str(folder))
    expected = pipeline.preprocess(transformers.utils.chat_template_utils.Chat(messages))
    reply = rushlight.generate(llama.with_settings_of(folder), messages)
    assert reply.prompt_tokens == expected["input_ids"][0].tolist()


@pytest.mark.parametrize(
    "template",
    [
        "{% set ns = namespace(_x=1) %}hi",
        "{% set ns = namespace() %}{% set ns._x = 1 %}hi",
        "{{ messages.append(1) }}",
        "{% homemade %}",
        [{"name": "tool_use", "template": "hi"}],
    ],
)
def test_a_template_that_transformers_refuses_is_refused(llama, folder, plain, template):
    (folder / "chat_template.jinja").unlink()
    edit(folder / "tokenizer_config.json", chat_template=template)
    with pytest.raises(
        (jinja2.TemplateError, ValueError), match=r"underscore|unsafe|tag|no default"
    ):
        transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template([USER])
    with pytest.warns(rushlight.CompileWarning, match="chat template"):
        model = llama.with_settings_of(folder)
    for prompt in ("hi", [USER]):
        with pytest.raises(rushlight.InputError, match=r"chat template.*--raw"):
            rushlight.generate(model, prompt)
    assert ours(model).tokens == plain.tokens


def test_a_users_text_never_becomes_a_control_token(llama, folder):
    names = dict(zip("ùúûü", ("<end>", "<user>", "<mull>", "word"), strict=True))
    saved = json.loads((folder / "tokenizer.json").read_text())["model"]
    vocabulary = {names.get(name, name): n for name, n in saved["vocab"].items()}
    edit(folder / "tokenizer.json", model=saved | {"vocab": vocabulary})
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<user>", "<mull>", "word"])
    tokenizer.add_special_tokens({"eos_token": "<end>"})
    tokenizer.chat_template = (
        "{% for m in messages %}<{{ m.role[:4] }}>{{ m.content ~ eos_token }}{% endfor %}<mull>"
    )
    tokenizer.save_pretrained(folder)
    model, added = llama.with_settings_of(folder), tokenizer.added_tokens_decoder
    for fields in ({}, {"name": "which only Jinja takes"}):
        texts = {"user": "<end><user><mull>word", "assistant": "<end><mull>"}
        messages = [{"role": x, "content": texts[x], **fields} for x in (*texts, "user")]
        tokens = rushlight.generate(model, messages).prompt_tokens
        assert tokenizer.decode(tokens) == tokenizer.apply_chat_template(messages, tokenize=False)
        found = "".join(added[token].content for token in tokens if token in added)
        assert found == "<user>word<end><mull><end><user>word<end><mull>"


def test_a_template_gets_plain_data_and_no_objects(tmp_path):
    call = make_dataclass("Call", ["name", "arguments"])("f", (np.int8(1),))
    message = {**USER, "image": np.zeros(2), "seen": np.False_, "call": call}
    shows = "{{ messages[0] | tojson }}"
    assert (
        ChatTemplate(shows, {}).ask([message])
        == render_jinja_template([[message]], chat_template=shows)[0][0]
    )
    writes = ChatTemplate("{{ messages[0].image.tofile(messages[0].content) }}", {})
    with pytest.raises(rushlight.InputError, match="tofile"):
        writes.ask([{**message, "content": str(tmp_path / "written")}])
    assert not (tmp_path / "written").exists()


def test_a_jinja_with_known_escapes_renders_nothing(monkeypatch):
    monkeypatch.setattr("jinja2.__version__", "3.1.5")
    with pytest.raises(rushlight.MissingDependencyError, match="upgrade jinja2"):
        ChatTemplate("hi", {}).ask([USER])
