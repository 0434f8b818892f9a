"""The batch, the text and the chat template, on a toy model."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers

import ttc
from support.toy_language_model import END, Toy, byte_tokenizer, continuation
from ttc.models.llm import chat
from ttc.models.llm.settings import Settings
from ttc.models.llm.text import Decoder

TOKENIZER = byte_tokenizer()


def saying(text, *more):
    return Toy(script=[*TOKENIZER.encode(text).ids, *more]).model


@pytest.mark.parametrize("is_recurrent", [False, True])
def test_answers_that_join_and_leave_at_any_token_are_as_alone(is_recurrent):
    model, draw, answers = Toy(3, is_recurrent).model, random.Random(0), []
    for length in draw.sample(range(1, 150), 149):
        prompt, settings = draw.choices(range(END), k=length), Settings(temperature=0, max_tokens=draw.randint(1, 9))
        answers.append(model.prepare(prompt, settings))
        model.batch.add(answers[-1])
        for _ in range(draw.randrange(6)):
            model.batch.step()
        if draw.random() < 0.2:
            draw.choice(answers[-4:]).finish("cancelled")
    while model.batch.running or model.batch.waiting:
        model.batch.step()
    assert {answer.finish_reason for answer in answers} == {"length", "cancelled"}
    for answer in (answer for answer in answers if answer.finish_reason == "length"):
        count = min(answer.settings.max_tokens, 150 - len(answer.prompt_tokens))
        assert answer.tokens == continuation(answer.prompt_tokens, count)
        assert answer.text == TOKENIZER.decode(answer.tokens)


def test_threads_share_a_model_and_a_closed_stream_frees_its_place():
    model = Toy(users=1).model
    stream = model.stream("left early", temperature=0)
    next(stream)
    stream.close()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda n: model.generate([n], temperature=0, max_tokens=9), range(8)))
    assert [answer.tokens for answer in answers] == [continuation([n], 9) for n in range(8)]
    assert model.batch.running == 0


def test_a_seed_fixes_the_text_and_top_p_its_letters():
    model = Toy().model
    alone = model.generate("a", seed=-3, top_p=0.1).text
    neighbour = model.stream("b", top_p=0.5)
    next(neighbour)
    assert model.generate("a", seed=-3, top_p=0.1).text == alone != model.generate("a", seed=4, top_p=0.1).text
    assert set(alone) == set("XYZ")


@pytest.mark.parametrize(
    ("settings", "pieces", "reason"),
    [
        ({}, list("é漢 ab a!"), "stop"),
        ({"max_tokens": 3}, ["é", "\N{REPLACEMENT CHARACTER}"], "length"),
        ({"stop": " a!"}, ["é", "漢", " ab"], "stop"),
        ({"stop": ["b", "漢 ab"]}, ["é"], "stop"),
        ({"stop": "a!?"}, ["é", "漢", " ", "ab", " ", "a!"], "stop"),
    ],
)
def test_pieces_are_whole_characters_and_no_part_of_a_stop_string(settings, pieces, reason):
    answer = saying("é漢 ab a!", END).generate("x", temperature=0, **settings)
    assert (answer.pieces, answer.finish_reason) == (pieces, reason)


def test_a_word_keeps_the_space_that_a_tokenizer_drops_at_the_start():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"▁one": 0, "▁two": 1}, "▁one"))
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.add_special_tokens(["<s>"])
    assert list(map(Decoder(tokenizer).add, [0, 2, 1])) == ["one", "", " two"]
    assert Decoder(tokenizer, [0]).add(1) == " two"


@pytest.mark.parametrize(
    ("prompt", "settings", "words"),
    [
        ("", {}, "empty"),
        ("x" * 150, {}, "has 150 tokens"),
        ([END + 1], {}, "token 257"),
        ("\udcff", {}, "Unicode"),
        (3, {}, "a prompt is text"),
        ("x", {"temperature": float("nan")}, "temperature"),
        ("x", {"top_k": 3}, "'top_k' is not supported"),
        ([{"role": "user", "content": "x"}], {}, "no chat template"),
    ],
)
def test_bad_requests(prompt, settings, words):
    with pytest.raises(ttc.TtcError, match=words):
        Toy(template=None).model.generate(prompt, **settings)


def test_a_template_reaches_no_object_and_takes_little_time_or_memory(monkeypatch):
    monkeypatch.setattr(chat, "TEMPLATE_SECONDS", 0.2)
    cases = {
        "unsafe": "{{ messages.__class__.__mro__ }}",
        "too much time": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "MemoryError": "{{ messages * 10**9 }}",
        "characters": "{{ 'x'.ljust(messages | length * 10**7) }}",
        "roles must alternate": "{{ raise_exception('roles must alternate') }}",
    }
    branches = "".join(f"{{% if messages[0] == '{words}' %}}{text}{{% endif %}}" for words, text in cases.items())
    template = chat.ChatTemplate(branches + "{% generation %}{{ messages | tojson }}{% endgeneration %}", {})
    for words in cases:
        with pytest.raises(ttc.TtcError, match=words):
            template.render([words])
    assert template.render(["<é>"]) == '["<é>"]'
