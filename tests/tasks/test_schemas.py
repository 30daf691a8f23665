"""Generation under a JSON Schema, from a model whose logits are scripted or random."""

import itertools
import json
import random
import re
import uuid

import jsonschema
import numpy as np
import pytest
import tokenizers
import transformers

import rushlight
from rushlight.cli import main
from tests.checkpoints import TRANSFORMER, save
from tests.harness import compile_program
from tests.tasks.schemas import NUMBER, REFUSED, TEXT, USUAL, WHOLE, array, record, validate
from tests.tasks.scripted import scoring

# After an end and every byte come tokens that cross the parts of JSON, or split a character.
PIECES = (
    '{"|":|": "|", "|",|"}|"]|"},|"}]|""|}}|]]|[]|, |  |true| null|name| the|.5|-1|00|999|0,|1}'
)
TOKENS = [
    b"<end>",
    *(bytes([byte]) for byte in range(256)),
    *PIECES.encode().split(b"|"),
    *(rb"\n", rb"\u00", rb"\ud83d", "é".encode(), "東京".encode()[:5], b'\xac"', b"\xed\xa0"),
]
LONGEST, ROUNDS = 120, 50


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    letters = {byte: chr(256 + n) for n, byte in enumerate(hidden)}
    names = {token.decode("latin-1").translate(letters): n for n, token in enumerate(TOKENS)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(names, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    settings = {"num_key_value_heads": 1, "eos_token_id": 0, "bos_token_id": None}
    config = transformers.LlamaConfig(vocab_size=len(TOKENS), **TRANSFORMER, **settings)
    save(folder, transformers.LlamaForCausalLM, config, tokenizer)
    compile_program(f"hf:{folder}", context=LONGEST + 8, backend="portable").save(folder / "m.rush")
    return folder / "m.rush"


@pytest.fixture(scope="module")
def model(path):
    return rushlight.load(path)


def reply_to(model, schema, logits_at, **options):
    options = {"max_tokens": LONGEST, "temperature": 0, "speculate": False, **options}
    with scoring(model, logits_at):
        reply = rushlight.generate(model, [66], schema=schema, **options)
        list(reply)
    return reply


def takes(model, schema, text):
    """Whether a model that wants to write this can."""
    rows = np.eye(len(TOKENS))[[*(byte + 1 for byte in text.encode()), 0]]
    reply = reply_to(model, schema, lambda count: rows[count - 1], max_tokens=len(rows))
    return reply.finish_reason == "stop" and reply.text == text


def sample(model, schema, seed, **options):
    """None if it is cut short."""
    draws = np.random.default_rng(seed)
    reply = reply_to(model, schema, lambda _: draws.normal(size=len(TOKENS)), seed=seed, **options)
    assert reply.finish_reason in ("stop", "max_tokens")
    return reply.text if reply.finish_reason == "stop" else None


def refusal_of(model, schema):
    try:
        rushlight.generate(model, [66], schema=schema)
    except rushlight.InputError as error:
        return str(error)
    return ""


@pytest.mark.parametrize("name", USUAL)
def test_every_sample_fits_or_is_cut_short(model, name):
    schema = USUAL[name][0]
    texts = [sample(model, schema, n, temperature=n % 2, top_k=n % 3 * 20) for n in range(10)]
    whole = set(texts) - {None}
    assert len(whole) > 1
    for text in whole:
        validate(text, schema)


@pytest.mark.parametrize("name", USUAL)
def test_what_fits_can_be_written(model, name):
    schema, *values = USUAL[name]
    for value, separators in itertools.product(values, (None, (",", ":"))):
        assert takes(model, schema, json.dumps(value, ensure_ascii=False, separators=separators))


def test_what_is_not_enforced_is_refused_by_name(model):
    for schema, words in REFUSED:
        assert re.search(words, refusal_of(model, schema)), schema


def test_white_space_is_one_space_after_a_colon_or_a_comma(model):
    assert takes(model, {}, '{"a": [1, 2],"b":3}')
    for text in (" {}", "{} ", "{ }", '{"a" :1}', '{"a":  1}', '{"a":\n1}', "[1 ,2]", "[1, ]"):
        assert not takes(model, {}, text)


def test_no_plain_letter_is_spelled_in_hexadecimal(model):
    assert takes(model, TEXT, r'"\u001f\u0080\/"')
    assert not takes(model, TEXT, r'"\u0061"')


@pytest.mark.parametrize(
    ("keywords", "good", "bad"),
    [
        ({"format": "date"}, "2024-02-29", "1900-02-29"),
        ({"format": "time"}, "23:59:59Z", "24:00:00Z"),
        ({"format": "duration"}, "P3DT4H5M", "P3DT"),
        ({"format": "uuid4"}, str(uuid.UUID(int=1, version=4)), str(uuid.UUID(int=1, version=1))),
        ({"format": "hostname"}, "a-b.example", "-a.example"),
        ({"format": "uri"}, "https://a.example/b?c=1", "https://a.example/b c"),
        ({"format": "ipv4"}, "192.0.2.255", "192.0.2.256"),
        ({"format": "password", "maxLength": 2}, "é!", "abc"),
        ({"format": "lowercase", "allOf": [{"pattern": "^[^A-Z]*$"}]}, "a b", "a B"),
    ],
)
def test_formats(model, keywords, good, bad):
    assert takes(model, TEXT | keywords, f'"{good}"')
    assert not takes(model, TEXT | keywords, f'"{bad}"')


def test_a_pattern_may_have_a_thousand_states(model):
    schema = TEXT | {"pattern": "^a{1,999}$|b{500}"}
    assert takes(model, schema, '"aaa"')
    assert not takes(model, schema, '"aab"')


def test_a_key_comes_once_however_it_is_spelled(model):
    schema = record(a=WHOLE) | {"additionalProperties": True}
    for key in ("d", "a", "b", "é", r"\u00e9"):
        assert takes(model, schema, f'{{"a":1,"b":1,"é":1,"{key}":1}}') == (key == "d")


def test_readings_of_one_value_do_not_crowd_out_others(model):
    vague = array({"anyOf": [WHOLE, NUMBER, {"const": 1}]}, maxItems=30)
    assert takes(model, {"anyOf": [vague, array(WHOLE)]}, json.dumps([1] * 40))


def test_trying_only_the_likeliest_changes_no_draw(model):
    """With no top_k, every token is tried."""
    schema = USUAL["person"][0]
    for seed in range(5):
        all_tried = sample(model, schema, seed, temperature=1, top_k=0, top_p=1e-6)
        assert sample(model, schema, seed) == all_tried


def test_a_model_that_cannot_go_on_says_so(model):
    logits = np.where([b"u" in token for token in TOKENS], -np.inf, 0)
    with pytest.raises(rushlight.InputError, match="no token for what the schema needs"):
        reply_to(model, {"const": True}, lambda _: logits)


def test_the_command_reads_a_schemas_file(path, tmp_path, capsys):
    schema = USUAL["codes"][0]
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["generate", str(path), "A", "--schema", str(tmp_path / "schema.json")])
    validate(capsys.readouterr().out, schema)


def assert_judged_alike(model, schema, texts):
    fits, is_refused = jsonschema.Draft202012Validator(schema).is_valid, refusal_of(model, schema)
    for text in texts:
        assert (not is_refused and takes(model, schema, text)) == fits(json.loads(text)), schema


def test_numbers_are_judged_as_a_parser_reads_them(model):
    draws = random.Random(0)

    def number():
        return f"{draws.randint(-300, 300) / draws.choice([1, 10, 100]):g}"

    for _ in range(ROUNDS):
        low, high = sorted((number(), number()), key=float)
        schema = {
            "type": draws.choice(["integer", "number"]),
            draws.choice(["minimum", "exclusiveMinimum"]): float(low),
            draws.choice(["maximum", "exclusiveMaximum"]): float(high),
        }
        assert_judged_alike(model, schema, [low, high, *(number() for _ in range(4))])


def test_patterns_match_as_pythons_do(model):
    draws = random.Random(0)

    def pattern(depth):
        atoms = ["a", "b", ".", "[^a]", "[a-b1-]", r"\d", r"\W", r"\x2d"]
        atoms += [f"({pattern(depth - 1)}|{pattern(depth - 1)})"] * 3 if depth else []
        repeats = ["", "", "", "*", "+?", "?", "{2}", "{1,2}", "{2,}"]
        count = draws.randint(1, 2)
        return "".join(draws.choice(atoms) + draws.choice(repeats) for _ in range(count))

    for seed in range(ROUNDS):
        start = draws.choice(["", "^", f"^(?!{pattern(0)}$)", f"^(?={pattern(0)})"])
        schema = TEXT | {"pattern": start + pattern(1) + draws.choice(["", "$"])}
        schema |= {"minLength": draws.randint(0, 2), "maxLength": draws.randint(3, 6)}
        texts = ("".join(draws.choices("ab1-", k=draws.randint(0, 6))) for _ in range(8))
        assert_judged_alike(model, schema, map(json.dumps, texts))
        if not refusal_of(model, schema):
            validate(sample(model, schema, seed), schema)


def random_schema(draws, depth):
    def inner():
        return random_schema(draws, depth - 1) if draws.random() < 0.9 else draws.random() < 0.5

    def some(make):
        return [make() for _ in range(draws.randint(1, 2))]

    literals = [None, True, 0, 1.0, 2.5, "", "ab", [], [0], {"a": 0}, {"b": "ab"}]
    types = ["null", "boolean", "integer", "number", "string", "array", "object", "object"]
    makers = {
        "type": lambda: draws.choice(types),
        "enum": lambda: draws.sample(literals, 5),
        "required": lambda: draws.sample("abc", 1),
        **dict.fromkeys(("minimum", "exclusiveMaximum"), lambda: draws.randint(-3, 3)),
        **dict.fromkeys(
            ("minLength", "maxLength", "minItems", "maxItems"), lambda: draws.randint(0, 2)
        ),
    }
    if depth:
        makers |= dict.fromkeys(("items", "additionalProperties"), inner)
        makers |= dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), lambda: some(inner))
        makers["properties"] = lambda: {name: inner() for name in draws.sample("abc", 2)}
    names = ["type"] * (draws.random() < 0.6) + draws.sample(list(makers), draws.randint(1, 4))
    return {name: makers[name]() for name in names}


def test_keywords_hold_in_any_combination(model):
    draws, count = random.Random(0), 0
    witnesses = [None, True, 0, 2.5, -3, "", "ab", [], [0], {}, {"a": 0}]
    for seed in range(3 * ROUNDS):
        schema = random_schema(draws, 2)
        fits = jsonschema.Draft202012Validator(schema).is_valid
        if refusal := refusal_of(model, schema):
            assert "`oneOf`" in refusal or not any(map(fits, witnesses)), (schema, refusal)
        elif text := sample(model, schema, seed):
            assert fits(json.loads(text)), (schema, text)
            count += 1
    assert count > ROUNDS
