import hashlib
import shutil
import uuid

import huggingface_hub
import onnxruntime
import pytest

from semcache import (
    AsyncCache,
    Cache,
    CachedEmbedder,
    OnnxEmbedder,
    OpenAIEmbedder,
    SentenceTransformerEmbedder,
)
from semcache._core.protocol import pack_vector
from support import PARAPHRASE, QUESTION, MockModel, fail_on_miss

MODEL = "Xenova/all-MiniLM-L6-v2"
UNREADABLE_PAIRS = [
    ("发票怎么开", "运费怎么算"),
    ("ขอใบเสร็จได้อย่างไร", "ค่าจัดส่งเท่าไหร่"),
    ("パスワードをリセットする", "アカウントをけす"),
    ("Как сбросить пароль?", "Как удалить аккаунт?"),
    ("क्या है", "क्यों है"),
    ("What does 🙂 mean?", "What does 😡 mean?"),
]


@pytest.fixture(scope="module")
def onnx():
    return OnnxEmbedder()


def get_vectors(cache):
    return [entry[b"vector"] for page in cache.scan("WITHVECTOR") for entry in page]


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize(("stored", "asked"), UNREADABLE_PAIRS)
def test_unreadable_question_is_exact_only(server, key, onnx, stored, asked, is_cached):
    with Cache(f"{key}:vectors", server.url) as vectors:
        embedder = CachedEmbedder(onnx, vectors) if is_cached else onnx
        with Cache(key, server.url, embedder=embedder, timeout=10, embed_timeout=10) as cache:
            cache.put(stored, "first", shared=True)
            assert cache.ask(asked, MockModel("second"), shared=True).reason == "unreadable"
            assert [cache.ask(question, fail_on_miss).text for question in (stored, asked)] == [
                "first",
                "second",
            ]
            assert get_vectors(cache) == [None, None]


@pytest.mark.parametrize("text", [QUESTION, "Where is the café’s menu — €5?", "What is π?", "A 5 µs delay"])
def test_accents_and_symbols_are_readable(onnx, text):
    assert onnx.get_exact_only_reason(text) is None


async def test_token_limit_includes_the_prefix(server, key, onnx):
    embedder, question = OnnxEmbedder(prefix="query: " * 61), "Where is the nearest parcel locker?"
    assert onnx.get_exact_only_reason(question) is None
    async with AsyncCache(key, server.url, embedder=embedder, timeout=10, embed_timeout=10) as cache:
        answers = [await cache.ask(question, MockModel().call_async) for _ in range(2)]
    assert [(answer.layer, answer.reason) for answer in answers] == [("model", "truncated"), ("exact", None)]
    assert [len(vector) for vector in embedder.many([question, "发票"])] == [384, 384]


def test_onnx_name_includes_options(onnx):
    names = [
        OnnxEmbedder(**options).name for options in ({"threads": 1}, {"pooling": "cls"}, {"prefix": "q: "})
    ]
    assert [onnx.name, *names] == [MODEL, MODEL, f'{MODEL}#pooling="cls"', f'{MODEL}#prefix="q: "']


def test_openai_name_includes_options_and_no_secret(api, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)

    def get_name(**options):
        return OpenAIEmbedder("small", **{"api_key": "secret"} | options).name

    assert get_name() == get_name(api_key="other", default_headers={"X-Api-Key": "secret"}) == "small"
    assert get_name(dimensions=8) == "small#dimensions=8"
    variants = [{}, {"base_url": f"{api.url}/secret"}, {"default_headers": {"X-MockModel": "secret"}}]
    names = {get_name(**{"base_url": api.url} | variant) for variant in variants}
    assert len(names - {"small"}) == 3
    assert "secret" not in str(names)


def test_cached_embedder_separates_options_and_ignores_0_1_0_vectors(api, cache):
    digest = hashlib.sha256(QUESTION.encode()).hexdigest()
    cache.put(digest, pack_vector([1.0]), scope={"embedder": "small"}, shared=True)
    for dimensions in 8, 16, 8:
        embedder = OpenAIEmbedder("small", dimensions=dimensions, **api.options)
        assert len(CachedEmbedder(embedder, cache, "small")(QUESTION)) == dimensions
    assert CachedEmbedder(lambda text: [2.0], cache, "small")(QUESTION) == [2.0]
    assert len(api.requests) == 2


def test_multilingual_model_reads_chinese_up_to_its_limit(server, key):
    pytest.importorskip("sentence_transformers")
    model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    embedder = SentenceTransformerEmbedder(model, device="cpu")
    assert embedder.name == model
    assert {embedder.get_exact_only_reason(stored) for stored, _ in UNREADABLE_PAIRS} == {None}
    assert (
        embedder.get_exact_only_reason("包裹的外箱破损，里面的杯子也碎了。" * 13 + "怎么退货") == "truncated"
    )
    with Cache(key, server.url, embedder=embedder, timeout=10, embed_timeout=30) as cache:
        cache.put(QUESTION, "stored")
        assert cache.ask(PARAPHRASE, fail_on_miss).layer == "semantic"
    assert SentenceTransformerEmbedder(model, truncate_dim=64).name == f"{model}#truncate_dim=64"


def test_onnx_embedder_downloads_external_weights(tmp_path, monkeypatch):
    repository, snapshot, blobs = (tmp_path / name for name in ("repository", "snapshots/1", "blobs"))
    for directory in repository / "onnx", snapshot / "onnx", blobs:
        directory.mkdir(parents=True)
    original = OnnxEmbedder()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(repository / "onnx/model.onnx")
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "model.onnx_data"
    )
    onnxruntime.InferenceSession(original._fetch_model_file("onnx/model.onnx"), options)
    shutil.copy(original._fetch_model_file("tokenizer.json"), repository)

    def download_file(model, filename):
        """The Hugging Face cache links each file to a blob."""
        (snapshot / filename).symlink_to((repository / filename).rename(blobs / uuid.uuid4().hex))
        return snapshot / filename

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    for model in "test/external-weights", str(snapshot):
        assert OnnxEmbedder(model)(QUESTION) == pytest.approx(original(QUESTION), abs=1e-4)
