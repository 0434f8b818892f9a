"""The server on 127.0.0.1, with OpenAI's own client, on a toy model."""

import contextlib
import http.client
import json
import threading
import time

import openai
import pytest
from serving import load_test, metric

from support.toy_language_model import Toy, byte_tokenizer, continuation
from ttc.hardware.errors import DeviceError, InputError
from ttc.models.llm.server.access import Access
from ttc.models.llm.server.app import listen, server_for

TOKENIZER = byte_tokenizer()
HELLO = [{"role": "user", "content": "Hello"}]
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"


class Served:
    def __init__(self, toy, port):
        self.toy, self.port, self.url = toy, port, f"http://127.0.0.1:{port}/v1"

    def send(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(
            "GET" if body is None else "POST", path, data, {"Content-Type": "application/json"} | headers
        )
        return connection

    def ask(self, path, body=None, **headers):
        with contextlib.closing(self.send(path, body, **headers)) as connection:
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    def wait_for(self, name, value):
        deadline = time.monotonic() + 30
        while metric(self.url, name) != value:
            assert time.monotonic() < deadline, name
            time.sleep(0.01)


@contextlib.contextmanager
def serving(**limits):
    toy, access = Toy(), Access(**limits)
    server = server_for(toy.model, access)
    with listen(access, 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Served(toy, listener.getsockname()[1])
        finally:
            toy.may_decode.set()
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def served():
    with serving(max_body_bytes=5000) as served:
        yield served


def expected(prompt, count):
    return TOKENIZER.decode(continuation(TOKENIZER.encode(prompt).ids, count))


def test_openais_client(served):
    client = openai.OpenAI(base_url=served.url, api_key="none", max_retries=0)
    (model,) = client.models.list()
    assert client.models.retrieve(model.id).id == "toy/model"
    whole = client.completions.create(model=model.id, prompt=["Once"], temperature=0, n=1, stop=None)
    assert (whole.choices[0].text, whole.choices[0].finish_reason) == (expected("Once", 16), "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == (4, 16, 20)

    asked = {"model": model.id, "messages": HELLO, "temperature": 0, "max_completion_tokens": 30, "logprobs": False}
    text = expected("<user>Hello<end><assistant>", 30)
    assert client.chat.completions.create(**asked).choices[0].message.content == text
    *chunks, last = client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == text and last.usage.completion_tokens == 30
    assert (chunks[0].choices[0].delta.role, chunks[-1].choices[0].finish_reason) == ("assistant", "length")

    stop = next(letter for letter in text[3:] if letter.isascii())
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]
    (choice,) = client.chat.completions.create(**asked | {"messages": parts}, stop=stop).choices
    assert (choice.message.content, choice.finish_reason) == (text.partition(stop)[0], "stop")


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        (COMPLETIONS, {"prompt": "x" * 150, "stream": True}, 400, "context_length_exceeded"),
        (COMPLETIONS, {"prompt": ["a", "b"]}, 400, "several prompts"),
        (COMPLETIONS, {"prompt": [10**30]}, 400, "token"),
        (COMPLETIONS, {"prompt": "a", "n": 2}, 400, "'n' is not supported"),
        (COMPLETIONS, {"prompt": "a", "logprobs": 0}, 400, "unsupported_parameter"),
        (COMPLETIONS, {"prompt": "a", "max_tokens": "3"}, 400, "max_tokens"),
        (COMPLETIONS, {"prompt": "a", "top_p": 1.5}, 400, "top_p"),
        (COMPLETIONS, {"prompt": "a", "stop": ""}, 400, "stop"),
        (COMPLETIONS, {"prompt": "\udcff"}, 400, "JSON"),
        (COMPLETIONS, {"prompt": "a", "model": "other"}, 404, "model_not_found"),
        (CHAT, {}, 400, "messages"),
        (CHAT, {"messages": []}, 400, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "'text'"),
        (CHAT, {"messages": HELLO, "tools": [{"type": "function"}]}, 400, "'tools'"),
        (CHAT, b"[" * 4000, 400, "JSON"),
        (CHAT, b"[]", 400, "object"),
        (CHAT, b" " * 5001, 413, "5000 bytes"),
        (CHAT, [b" " * 3000] * 2, 413, "5000 bytes"),
        (CHAT, None, 405, "Not Allowed"),
        ("/v1/embeddings", {}, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_openais_error(served, path, body, status, words):
    got, reply = served.ask(path, body)
    assert got == status and words in str(reply) and set(reply["error"]) == {"message", "type", "param", "code"}


def test_a_foreign_page_is_refused(served):
    assert served.ask("/v1/models", Host="example.com")[0] == 403
    assert served.ask("/v1/models", Host="localhost:1")[0] == 200
    assert served.ask(COMPLETIONS, {"prompt": "a"}, **{"Content-Type": "text/plain"})[0] == 400


def test_only_health_needs_no_key():
    with serving(api_key="secret") as served:
        assert [served.ask(path)[0] for path in ("/health", "/metrics", "/v1/models")] == [200, 401, 401]
        for key, status in ("secret", 200), ("secre", 401), ("é", 401):
            assert served.ask(COMPLETIONS, {"prompt": "a"}, Authorization=f"Bearer {key}")[0] == status


@pytest.mark.parametrize(("host", "key"), [("0.0.0.0", None), ("", None), ("example.com", None), ("::", "")])
def test_another_address_needs_a_key(host, key):
    with pytest.raises(InputError, match="(?i)api.key"):
        Access(host, key)


def test_a_full_queue_refuses_and_clients_that_leave_free_it():
    with serving(max_queue=1) as served:
        served.toy.may_decode.clear()
        leaving = [served.send(COMPLETIONS, {"prompt": "a", "max_tokens": 99, "stream": n == 1}) for n in range(3)]
        deadline = time.monotonic() + 30
        while served.toy.model.batch.running + served.toy.model.batch.waiting < 3:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert served.ask(COMPLETIONS, {"prompt": "a"})[0] == 429
        for connection in leaving:
            connection.close()
        served.wait_for('ttc_requests_total{finish_reason="cancelled"}', 3)
        served.toy.may_decode.set()
        assert served.ask(COMPLETIONS, {"prompt": "b", "temperature": 0})[1]["choices"][0]["text"] == expected("b", 16)
        served.wait_for("ttc_generated_tokens_total", 16)
        served.wait_for("ttc_requests_running", 0)


def test_the_server_outlives_a_failure_of_the_device(served):
    served.toy.failure = DeviceError("a secret path")
    status, reply = served.ask(COMPLETIONS, {"prompt": "a"})
    assert status == 500 and "secret" not in str(reply)
    assert served.ask(COMPLETIONS, {"prompt": "a"})[0] == served.ask("/health")[0] == 200


def test_many_clients_of_which_some_leave(served):
    wrong, _ = load_test(served.url, requests=40, clients=8, prompts=6)
    assert wrong == 0
