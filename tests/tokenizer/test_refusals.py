"""What must not become tokens: control tokens in a user's text, bad text, and bad tables."""

import random
import struct

import pytest
import tokenizers
from tokenizers import models, normalizers
from tokenizers import pre_tokenizers as splitters

from rushlight.compiler.tokenizer import steps, with_tables
from rushlight.errors import FileError, InputError
from rushlight.format.tokenizer import TABLES
from rushlight.runtime.library import ffi
from rushlight.tasks.binding import jobs
from rushlight.tasks.binding.jobs import Session
from rushlight.tasks.binding.text import CoreTokenizer
from rushlight.tasks.chat import ChatTemplate
from rushlight.tasks.refusals import NoTables
from rushlight.tasks.tokenizer import TOKENIZER, TokenizerSettings
from tests.tokenizer.support import assets_of, by_host, by_tables, random_text, styled, tables_of

ROADS = pytest.mark.parametrize("road", [by_tables, by_host])


def chat(ours, before, said, after):
    start = len(before.encode())
    edges = start, start + len(said.encode())
    return ours.encode(before + said + after, edges)[:, 0].tolist()


@ROADS
@pytest.mark.parametrize("style", ["llama3", "qwen", "llama2", "mistral", "bert"])
def test_a_user_s_text_is_cut_as_if_there_were_no_control_tokens(style, road):
    original, dice = styled(style), random.Random(0)
    ours, blind = road(original), tokenizers.Tokenizer.from_str(original.to_str())
    blind.encode_special_tokens = True
    blind.add_tokens([tokenizers.AddedToken("<in>", normalized=False)])
    for _ in range(30):
        said = random_text(dice, ["<s>", "</s>", "<|end|>"] * 3)
        theirs = blind.encode(f"<in>user:{said}\n<in>", add_special_tokens=False).ids
        assert chat(ours, "<s>user:", said, "\n</s>") == [1, *theirs[1:-1], 2]


@ROADS
def test_a_control_token_needs_all_of_its_name_from_the_template(road):
    ours = road(styled("llama3"))
    assert 2 not in chat(ours, "</", "s>", "") + chat(ours, "", "<", "/s>")
    assert chat(ours, "</", "", "s>") == [2]


@ROADS
def test_a_control_token_still_strips_a_user_s_spaces(road):
    original = styled("llama2")
    assert chat(road(original), "<|end|>", "  a", "") == original.encode("<|end|>  a").ids[1:]


@ROADS
@pytest.mark.parametrize("said", ["a ", "a  ", "a </s> "])
def test_a_user_s_last_space_may_begin_a_normalised_control_token(road, said):
    original = tokenizers.Tokenizer.from_str(styled("llama2").to_str())
    original.add_special_tokens([tokenizers.AddedToken("</s>", normalized=True)])
    assert original.encode("a </s>").ids[-1] == 2 != original.encode("a</s>").ids[-1]
    tokens = chat(ours := road(original), "user:", said, "</s>")
    assert tokens == [*chat(ours, "user:", said[:-1], ""), 2]
    assert tokens.count(2) == 1


@ROADS
def test_an_added_token_is_a_control_if_the_settings_say_so(road):
    original = styled("qwen")
    think = original.token_to_id("<think>")
    assert chat(road(original), "", "<think>", "") == [think]
    ours = road(original, TokenizerSettings(controls=["<think>"]))
    tokens = chat(ours, "<think>", "<think>", "")
    assert (tokens.count(think), ours.decode(tokens, False)) == (1, "<think><think>")


_IDS = {name: n for n, name in enumerate(["?", "<s>", "<", "s", ">", "<s", "##s", "##>"])}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (models.BPE(_IDS, [("<", "s"), ("<s", ">")]), [5, 4]),
        (models.BPE(_IDS, [], ignore_merges=True), [2, 3, 4]),
        (models.Unigram([(name, -1.0) for name in _IDS], 0), [5, 4]),
        (models.WordPiece(_IDS, unk_token="?"), [5, 7]),
        (models.WordLevel(_IDS, "?"), [0]),
    ],
)
def test_a_user_s_text_does_not_reach_a_control_token_through_the_model(model, expected):
    original = tokenizers.Tokenizer(model)
    original.normalizer = normalizers.NFKC()
    original.add_special_tokens(["<s>"])
    for said in ("<s>", "\uff1cs\uff1e"):
        assert chat(by_tables(original), "<s>", said, "") == [1, *expected]
        with pytest.raises(InputError, match="would become the control token <s>"):
            chat(by_host(original), "<s>", said, "")


@ROADS
@pytest.mark.parametrize("data", [b"ab\xff", b"ab\xed\xa0\x80", b"ab\xc3", b"ab\xc0\x80"])
def test_invalid_utf8_is_refused(road, data):
    with pytest.raises(InputError, match=r"at byte 2\. Encode it as UTF-8"):
        road(styled("bert")).encode(data)


@ROADS
def test_a_reserved_marker_is_refused(road):
    with pytest.raises(InputError, match="gives <FILL> a meaning"):
        road(styled("llama2"), TokenizerSettings(reserved=["<FILL>"])).encode("a <FILL> b")


def test_a_tokenizer_that_tables_cannot_express_is_left_to_the_host():
    original = tokenizers.Tokenizer.from_str(styled("bert").to_str())
    original.pre_tokenizer = splitters.UnicodeScripts()
    assets = with_tables(assets_of(original))
    assert set(assets) == {TOKENIZER, NoTables.NAME}
    assert "pre-tokenizer UnicodeScripts" in NoTables.find(assets).reason
    tokens = CoreTokenizer(Session(assets)).encode("light 東京")[:, 0].tolist()
    assert tokens == original.encode("light 東京", add_special_tokens=False).ids


def test_tables_take_the_original_s_place_unless_an_older_chat_needs_it():
    assets = assets_of(styled("qwen"), TokenizerSettings())
    assert set(with_tables(assets)) == {TABLES}
    assert TOKENIZER in with_tables(assets | ChatTemplate("{{ messages }}", {}).as_assets())


def test_without_a_host_only_tables_take_text(monkeypatch):
    services = ffi.new("rl_services *", jobs._SERVICES[0])
    services.ask = ffi.NULL
    monkeypatch.setattr(jobs, "_SERVICES", services)
    assets = assets_of(styled("bert"))
    assert len(CoreTokenizer(Session(with_tables(assets))).encode("a a")) == 2
    with pytest.raises(InputError, match="Add them with `rushlight upgrade`"):
        CoreTokenizer(Session(assets)).encode("a")
    with pytest.raises(InputError, match=r"It is odd\. The file takes text only from Python"):
        CoreTokenizer(Session(assets | NoTables("It is odd.").as_assets())).encode("a")


def test_tables_that_disagree_are_not_stored(monkeypatch):
    monkeypatch.setattr(steps, "splitting", lambda part: ())
    assets = with_tables(assets_of(styled("bert")))
    assert TABLES not in assets
    assert "would give other tokens for" in NoTables.find(assets).reason


def test_damaged_tables_are_refused():
    whole = tables_of(styled("gemma"))[TABLES]
    for data in (whole + b"\0", *(whole[:end] for end in range(0, len(whole), 499))):
        with pytest.raises(FileError, match=r"tokenizer\.tables is damaged"):
            CoreTokenizer(Session({TABLES: data})).encode("a")
    with pytest.raises(FileError, match=r"has version 2, .* Upgrade Rushlight"):
        CoreTokenizer(Session({TABLES: struct.pack("<I", 2) + whole[4:]})).encode("a")
