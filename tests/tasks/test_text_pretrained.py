"""Pretrained text encoders on real sentences, against transformers and sentence-transformers."""

import numpy as np
import pytest
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

import rushlight
from benchmarks.models import MINILM
from rushlight import predict
from tests.needs import need_model
from tests.tasks.questions import eager_answers
from tests.tasks.support import assert_agrees

pytestmark = [pytest.mark.large, pytest.mark.filterwarnings("error::rushlight.CompileWarning")]
SENTENCES = [
    "Zoë Kowalczyk left Siemens for a bakery in São Paulo, and loves it.",
    "A rushlight is a candle made by soaking the pith of a rush in fat.",
    "The train to 東京 was late again; what a miserable day.",
]
FILLER = "The weather stayed mild that week, and the market opened at the usual hour. " * 36
LONG = f"{FILLER} Ingrid Halvorsen keeps the lighthouse at Lindesnes. {SENTENCES[1]}"


@pytest.fixture
def load(tmp_path):
    def load(name):
        need_model(name)
        rushlight.compile(f"hf:{name}").save(tmp_path / "model.rush")
        return rushlight.load(tmp_path / "model.rush", strict=True)

    return load


def test_embeddings(load):
    model, texts = load(MINILM), [*SENTENCES, LONG]
    with pytest.warns(UserWarning, match="cut to 256"):
        rows = predict(model, texts)
    np.testing.assert_allclose(rows, SentenceTransformer(MINILM).encode(texts), atol=1e-5)


def test_reranking(load):
    model, query = load(name := "cross-encoder/ms-marco-MiniLM-L6-v2"), "What is a rushlight?"
    scores = [best["score"] for best in predict(model, SENTENCES, query=query)]
    expected = CrossEncoder(name).predict([(query, text) for text in SENTENCES])
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert np.argmax(scores) == 1
    pairs = [{"text": query, "text_pair": text} for text in SENTENCES]
    assert_agrees(
        predict(model, SENTENCES, query=query, function_to_apply="sigmoid"),
        transformers.pipeline("text-classification", name)(pairs),
    )


def test_sentiment(load):
    model = load(name := "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    found = predict(model, SENTENCES)
    assert_agrees(found, transformers.pipeline("text-classification", name)(SENTENCES))
    assert [best["label"] for best in found[::2]] == ["POSITIVE", "NEGATIVE"]


def test_entities(load):
    model = load(name := "dslim/bert-base-NER")
    pipeline = transformers.pipeline("token-classification", name)
    for strategy in "none", "simple", "first", "average", "max":
        options = {"aggregation_strategy": strategy}
        assert_agrees(predict(model, SENTENCES, **options), pipeline(SENTENCES, **options))
    options = {"aggregation_strategy": "first", "stride": 64}
    assert_agrees(found := predict(model, LONG, **options), pipeline(LONG, **options))
    assert "Ingrid Halvorsen" in [entity["word"] for entity in found]


def test_a_question_over_a_long_passage(load):
    model = load(name := "distilbert/distilbert-base-cased-distilled-squad")
    eager = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    tokenizer, question = transformers.AutoTokenizer.from_pretrained(name), "Who keeps the light?"
    found = predict(model, LONG, query=question, top_k=3)
    assert_agrees(found, eager_answers(eager, tokenizer, question, LONG, top_k=3))
    assert found[0]["answer"] == "Ingrid Halvorsen"


def test_masks(load, tmp_path):
    model = load(name := "distilbert/distilbert-base-uncased")
    pipeline = transformers.pipeline("fill-mask", name)
    texts = ["Paris is the [MASK] of France.", "She [MASK] the candle, and it's [MASK]!"]
    assert_agrees(found := predict(model, texts), pipeline(texts))
    assert found[0][0]["token_str"] == "capital"
    weights = sum(parameter.nbytes for parameter in pipeline.model.parameters())
    assert (tmp_path / "model.rush").stat().st_size < 1.05 * weights
