import base64
import hashlib

import pytest
import tiktoken
import toktok
from hypothesis import given
from hypothesis import strategies as st
from tiktoken_ext import openai_public

from ctxviz.model import CtxvizError
from ctxviz.readers import load, loading
from ctxviz.tokens import count_text
from ctxviz.tokens.encodings import count_tokens, encoding_of


@pytest.fixture(scope="module", params=[("o200k_base", 199_998), ("cl100k_base", 100_256)], ids=str)
def reference(request):
    """tiktoken on the bundled vocabulary, once that is shown to be the file that tiktoken downloads."""
    name, size = request.param
    tokens = list(map(toktok._encoding(name).decode_single_token_bytes, range(size)))

    def load(url, expected_hash):
        file = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
        assert hashlib.sha256(file).hexdigest() == expected_hash
        return {token: rank for rank, token in enumerate(tokens)}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", load)
        return tiktoken.Encoding(**getattr(openai_public, name)())


pieces = st.text() | st.sampled_from(
    ["<|endoftext|>", "  \n\n\t", "I'LL", "12345", "안녕하세요", "a_b.c(", "🧠"]
)


@given(texts=st.lists(st.lists(pieces).map("".join)))
def test_counts_equal_tiktokens(reference, texts):
    assert count_tokens(texts, reference.name) == [len(reference.encode_ordinary(text)) for text in texts]


@pytest.mark.parametrize(
    ("model", "encoding"),
    [
        ("gpt-4-0613", "cl100k_base"),
        ("openai/gpt-3.5-turbo", "cl100k_base"),
        ("gpt-4o", "o200k_base"),
        ("gpt2", "o200k_base"),
        ("", "o200k_base"),
    ],
)
def test_a_model_name_leads_only_to_a_bundled_encoding(model, encoding):
    assert encoding_of(model) == encoding


def test_tiktoken_serves_an_encoding_that_the_user_names(monkeypatch):
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding("bytes", pat_str=r"\s+(?!\S)|.", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "bytes", encoding)
    monkeypatch.setenv("CTXVIZ_ENCODING", "bytes")
    assert count_text("héllo", "claude-opus-5") == 6
    assert count_text(" " * 1_000_000, "gpt-4o") == 1_000_000


def test_an_unknown_encoding_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("CTXVIZ_ENCODING", "nonesuch")
    with pytest.raises(CtxvizError, match="cannot load 'nonesuch'"):
        count_text("hello", "gpt-4o")


def test_encodings_are_freed_after_a_large_log_and_come_back(monkeypatch, tmp_path):
    log = tmp_path / "chat.json"
    log.write_text('[{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Hi"}]')
    before = load(log).threads[0].spans
    assert toktok._CACHE
    monkeypatch.setattr(loading, "_LARGE_BYTES", 0)
    assert load(log).threads[0].spans == before
    assert not toktok._CACHE
    assert count_tokens(["Hello there"], "o200k_base") == [2]
