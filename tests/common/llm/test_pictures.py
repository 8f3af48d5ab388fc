import asyncio
import base64
import json
import random
from io import BytesIO

import PIL.Image
import pytest

from switchboard import File, Image, ModelError
from switchboard.common.llm import pictures
from tests.pictures import picture
from tests.providers import Say, refusal

RED = Image(picture(), "red.png")
ENCODED = base64.b64encode(picture()).decode()
APIS = [("openai", "gpt-5.2"), ("anthropic", "claude-opus-4-7"), ("gemini", "gemini-3.5-flash"), ("", "m")]
REFUSALS = [
    refusal(400, "Invalid content type. image_url is only supported by certain models."),
    refusal(400, "Failed to deserialize: unknown variant `image_url`, expected `text`"),
    refusal(404, "No endpoints found that support image input"),
    refusal(500, "image input is not supported - hint: you may need to provide the mmproj"),
    refusal(400, "messages[0].content must be a string"),
]


def has_picture(seen):
    return ENCODED in seen.text or base64.urlsafe_b64encode(picture()).decode() in seen.text


def as_ollama(mock, *capabilities):
    mock.pages["/api/version"] = {"version": "0.12"}
    mock.pages["/api/show"] = {"model_info": {}, "capabilities": ["completion", *capabilities]}


def after_two_calls(llm):
    calls = [{"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}} for id in "ab"]
    messages = [
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": str(RED)},
        {"role": "tool", "tool_call_id": "b", "content": "Nothing."},
    ]
    return asyncio.run(llm.chat(messages, tools=[{"type": "function", "function": {"name": "look"}}]))


def shown(*files, context=100_000):
    result = pictures.show([{"role": "user", "content": " ".join(map(str, files))}], context)
    return result.messages[0].get("pictures", []), result.unseen


@pytest.mark.parametrize("who", [*APIS, ("ollama", "llava")], ids=lambda who: who[0] or "url")
def test_a_picture_reaches_each_api_from_the_user_and_from_a_tool_and_stays_out_of_the_log(use, mock, who):
    if who[0] == "ollama":
        as_ollama(mock, "vision")
    mock.rule = lambda seen: Say("Red.")
    model = use(*who)
    model.chat(text=f"What is {RED}?")
    after_two_calls(model.llm)
    assert [has_picture(seen) for seen in mock.requests] == [True, True]
    assert ENCODED not in "".join(call.row() for call in model.calls)
    assert model.calls[0].messages[0]["pictures"][0]["name"] == "red.png"


def test_a_tools_picture_follows_all_the_results_of_its_turn(use, mock):
    after_two_calls(use().llm)
    roles = [message["role"] for message in mock.requests[0].body["messages"]]
    assert roles == ["user", "assistant", "tool", "tool", "user"]


@pytest.mark.parametrize("refused", REFUSALS)
def test_a_server_that_refuses_pictures_fails_the_call_or_has_its_model_told(use, mock, refused):
    mock.rule = lambda seen: refused if has_picture(seen) else None
    model = use()
    with pytest.raises(ModelError, match=r"has not seen red\.png.*Choose a model that can see"):
        model.chat(text=str(RED))
    assert all(map(has_picture, mock.requests))
    model.llm.needs_pictures = False
    model.chat(text=str(RED))
    assert "red.png is not shown to you" in mock.requests[-1].text and "red.png" in model.llm.unseen_note


def test_a_model_that_is_known_not_to_see_is_sent_no_picture(use, mock):
    told = use(vision=False)
    as_ollama(mock)
    for model in (told, use("ollama")):
        with pytest.raises(ModelError, match="m cannot see pictures"):
            model.chat(text=str(RED))
    assert not mock.requests


def test_a_made_up_reference_shows_nothing_and_fails_nothing(use, mock):
    use().chat(text=json.dumps(RED.reference | {"$file": "0" * 64}))
    assert "there is no such file" in mock.requests[0].text and not has_picture(mock.requests[0])


def test_a_photo_is_shrunk_and_turned_upright():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    [sent], _ = shown(Image(picture(size=(4000, 2000), format="JPEG", exif=exif)))
    assert (PIL.Image.open(BytesIO(sent.data)).size, sent.media_type) == ((784, 1568), "image/jpeg")


def test_other_formats_and_heavy_pictures_become_ones_that_servers_take():
    noise = PIL.Image.frombytes("RGB", (900, 900), random.Random(0).randbytes(900 * 900 * 3))
    noise.save(heavy := BytesIO(), "PNG", compress_level=0)
    sent, _ = shown(Image(picture(format="BMP")), Image(heavy.getvalue()))
    assert [each.media_type for each in sent] == ["image/png", "image/jpeg"] and len(sent[1].data) < 1e6


def test_pictures_give_way_to_a_small_context_and_the_oldest_go_first():
    files = [Image(picture((shade, 0, 0), (900, 900), "JPEG"), f"{shade}.jpg") for shade in range(0, 240, 40)]
    sent, unseen = shown(*files, context=1900)
    assert sum(each.tokens for each in sent) < 1500 and sent[-1].name == "200.jpg"
    assert "0.jpg" in unseen and len(sent) + len(unseen) == len(files)


def test_a_damaged_picture_is_named():
    _, unseen = shown(File(b"\x89PNG\r\n\x1a\nnot at all", "bad.png"))
    assert "damaged" in unseen["bad.png"]


def test_a_picture_counts_as_tokens_where_the_server_counts_none(use, mock):
    mock.rule = lambda seen: [
        {"choices": [{"index": 0, "delta": {"content": "OK"}, "finish_reason": "stop"}]}
    ]
    model, large = use(), Image(picture(size=(1500, 1000)))
    model.chat(text=str(large))
    assert 2000 < model.llm.usage.prompt_tokens < 2300
