import asyncio
import base64
import email
import email.policy
import hashlib
import hmac
import os
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from aiosmtpd.controller import Controller
from hypothesis import given, settings
from hypothesis import strategies as st
from standardwebhooks import Webhook

from switchboard import StepError
from switchboard.common import delivery
from switchboard.common.delivery import Target, deliver, split, targets
from switchboard.common.errors import InputError
from switchboard.common.secrets.known import child_environment
from switchboard.common.secrets.markers import redact
from tests.ports import free_port
from tests.proxies import NAME
from tests.website import Answer

pytest_plugins = ["tests.website", "tests.proxies"]
pytestmark = pytest.mark.usefixtures("configure")

TEXT_OF = {
    "slack": lambda body: body["text"],
    "discord": lambda body: body["content"],
    "feishu": lambda body: body["card"]["body"]["elements"][0]["content"],
    "dingtalk": lambda body: body["markdown"]["text"],
    "wecom": lambda body: body["markdown"]["content"],
}


def send(url, text="Hello", title="News", **fields):
    return asyncio.run(deliver("team", Target(url=url, **fields), title, text, "msg_1"))


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack"),
        ("https://discord.com/api/webhooks/1/x", "discord"),
        ("https://open.feishu.cn/open-apis/bot/v2/hook/x", "feishu"),
        ("https://oapi.dingtalk.com/robot/send?access_token=x", "dingtalk"),
        ("https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=x", "wecom"),
        ("https://example.com/hook", "webhook"),
    ],
)
def test_the_service_is_told_from_the_url(url, kind):
    assert Target(url=url).kind == kind


@pytest.mark.parametrize(
    ("kind", "fits"),
    [
        ("slack", lambda text, _hit: len(text) <= 4000),
        ("discord", lambda text, _hit: len(text) <= 2000),
        ("wecom", lambda text, _hit: len(text.encode()) <= 4096),
        ("feishu", lambda _text, hit: len(hit.body) <= 20_000),
        ("dingtalk", lambda _text, hit: len(hit.body) <= 20_000),
    ],
)
def test_long_text_arrives_whole_in_order_and_within_the_limit(site, kind, fits):
    site["/"] = {"code": 0, "errcode": 0}
    lines = [f"第{number}条：人工智能的最新进展😀" for number in range(700)]
    assert send(site.url, "\n".join(lines), title="", kind=kind) == len(site.hits) > 1
    texts = [TEXT_OF[kind](hit.json) for hit in site.hits]
    assert all(map(fits, texts, site.hits))
    assert [line for text in texts for line in text.splitlines()] == lines


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("a中😀 \n[]()*", max_size=200), st.integers(4, 50), st.sampled_from(["utf-8", "utf-16-le"]))
def test_splitting_loses_nothing(text, limit, encoding):
    pieces = list(split(text, lambda piece: len(piece.encode(encoding)) <= limit))
    assert all(piece.strip() and len(piece.encode(encoding)) <= limit for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


def test_slack_gets_its_own_markup_and_no_text_can_mention_anyone(site):
    site["/"] = "ok"
    text = "[link](https://a.example) <!channel> @everyone <at id=all></at> <@boss>"
    for kind in ("slack", "discord", "feishu", "wecom"):
        send(site.url, text, kind=kind)
    slack, discord, feishu, wecom = site.hits
    assert slack.json["text"].startswith("*News*\n\n<https://a.example|link> &lt;!channel>")
    assert (discord.path, discord.json["allowed_mentions"]) == ("/?wait=true", {"parse": []})
    assert b"<at" not in feishu.body and b"<@" not in wecom.body


@pytest.mark.parametrize(
    ("kind", "answer", "words"),
    [
        ("feishu", Answer({"code": 19021, "msg": "sign match fail"}), "sign match fail"),
        ("dingtalk", Answer({"errcode": 310000, "errmsg": "关键词不匹配"}), "关键词不匹配"),
        ("wecom", Answer({"errcode": 93000, "errmsg": "invalid webhook url"}), "invalid webhook url"),
        ("slack", Answer("channel_is_archived", 410), "410 channel_is_archived"),
        ("slack", Answer("<html>Sign in</html>"), "Sign in"),
        ("discord", Answer({"message": "Unknown Webhook", "code": 10015}, 404), "Unknown Webhook"),
        ("webhook", Answer({"ok": False, "reason": "closed"}), "closed"),
        ("webhook", Answer(status=302, headers={"location": "/elsewhere"}), "HTTP 302"),
    ],
)
def test_a_refusal_fails_with_the_services_own_words(site, kind, answer, words):
    site["/"] = answer
    with pytest.raises(StepError, match=f"Could not deliver to 'team': .*{words}"):
        send(site.url, kind=kind)


def test_a_rate_limit_is_waited_out_and_a_half_sent_text_says_so(site):
    answers = iter(
        [Answer(status=429, headers={"retry-after": "0"}), Answer({"id": "1"}), Answer("full", 500)]
    )
    site["/"] = lambda _hit: next(answers)
    with pytest.raises(StepError, match=r"\(1 of 2 messages were sent\): HTTP 500 full"):
        send(site.url, "word " * 500, kind="discord")
    assert site.hits[0].body == site.hits[1].body


def test_feishus_rate_limit_inside_a_200_is_waited_out(site):
    site["/"] = lambda _hit: Answer({"code": 11232 * (len(site.hits) == 1)}, headers={"retry-after": "0"})
    assert (send(site.url, kind="feishu"), len(site.hits)) == (1, 2)


def test_signatures(site):
    def signed(key, message):
        return base64.b64encode(hmac.new(key.encode(), message.encode(), hashlib.sha256).digest()).decode()

    site["/"] = {}
    secret = "whsec_" + base64.b64encode(b"a made-up key for this test").decode()
    for kind in ("webhook", "feishu", "dingtalk"):
        send(f"{site.url}/?access_token=t", "你好", kind=kind, secret=secret)
    webhook, feishu, dingtalk = site.hits
    assert Webhook(secret).verify(webhook.body, webhook.headers)["data"] == {"title": "News", "text": "你好"}
    assert feishu.json["sign"] == signed(f"{feishu.json['timestamp']}\n{secret}", "")
    query = {name: value for name, (value,) in parse_qs(urlsplit(dingtalk.path).query).items()}
    assert (query["access_token"], query["sign"]) == ("t", signed(secret, f"{query['timestamp']}\n{secret}"))


def test_mail_goes_by_smtp_and_a_refusal_is_quoted():
    class Mailbox(list):
        async def handle_DATA(self, _server, _session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK" if len(self) == 1 else "552 Mailbox is full"

    mailbox = Mailbox()
    server = Controller(mailbox, hostname="127.0.0.1", port=free_port())
    server.start()
    url = f"mailto://127.0.0.1:{server.port}?from=bot@example.com&to=team@example.com"
    try:
        send(url, "**早上好** <script>", title="今日\r\nBcc: other@example.com")
        with pytest.raises(StepError, match="Mailbox is full"):
            send(url)
    finally:
        server.stop()
    assert (mailbox[0]["subject"], mailbox[0]["bcc"]) == ("今日 Bcc: other@example.com", None)
    assert "<strong>早上好</strong> &lt;script&gt;" in mailbox[0].get_body().get_content()


def test_a_targets_url_is_a_secret(site, configure, monkeypatch):
    url = f"{site.url}/hook/private-part"
    monkeypatch.setenv("TEAM_HOOK", url)
    configure('[notify.team]\nurl = "${TEAM_HOOK}"')
    site["/hook/private-part"] = lambda hit: Answer(f"Cannot POST {hit.path}", 404)
    with pytest.raises(StepError, match="Cannot POST") as raised:
        send(targets()["team"].url)
    assert "private-part" not in str(raised.value) + redact(url) + str(child_environment())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[notify]\nurl = "https://a.example"', r"inside a section \[notify.NAME\]"),
        ('[notify.a]\nurl = "a.example"', "notify.a: url must be"),
        ('[notify.a]\nurl = "dingtalk://token"', "https:// webhook address"),
        ('[notify.a]\nurl = "https://a.example"\nsecrte = ""', "Did you mean 'secret'"),
        ('[notify.a]\nurl = "https://a.example"\nsecret = "not base 64!"', "must be base64"),
        ('[notify.a]\nurl = "https://a.example"\non = ["done"]', "'succeeded'"),
    ],
)
def test_a_bad_target_names_its_place(configure, text, words):
    configure(text)
    with pytest.raises(InputError, match=words):
        targets()


@pytest.mark.parametrize("kind", ["feishu", "dingtalk"])
def test_escapes_count_toward_the_size_of_a_request(site, kind):
    site["/"] = {}
    send(site.url, '"a"\n' * 5000, title="题" * 300, kind=kind)
    assert max(len(hit.body) for hit in site.hits) <= 20_000
    assert sum(TEXT_OF[kind](hit.json).count('"a"') for hit in site.hits) == 5000


def test_feishu_gets_no_image_and_few_tables_in_a_card(site):
    site["/"] = {}
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    send(site.url, "\n\n".join(["![plot](https://a.example/p.png)", *[table] * 7]), kind="feishu")
    texts = [TEXT_OF["feishu"](hit.json) for hit in site.hits]
    assert texts[0].startswith("[plot](https://a.example/p.png)")
    assert [text.count(table) for text in texts] == [3, 3, 1]


def test_only_a_target_elsewhere_is_reached_through_the_proxy(site, secure_site, proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", proxy.url)
    proxy.site, site["/"], secure_site["/"] = secure_site, {}, {}
    assert (send(site.url), send(secure_site.url), proxy.asked) == (1, 1, [NAME])


def test_apprise_can_use_the_proxy(site, proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", proxy.url.replace("socks5:", "socks5h:"))
    proxy.site, site["/hook"] = site, {}
    assert (send(f"json://{NAME}/hook"), proxy.asked) == (1, [NAME])


@pytest.fixture
def clock(monkeypatch):
    """Delivery's pauses move this clock, and take no time."""
    clock = SimpleNamespace(now=0, time=time.time, monotonic=lambda: clock.now)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(delivery, "time", clock)
    monkeypatch.setattr(delivery, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    return clock


@pytest.fixture(autouse=True)
def own_pace():
    delivery._sent_at.clear()


@pytest.mark.parametrize(("kind", "code"), [("wecom", 45009), ("dingtalk", 130101), ("dingtalk", 410100)])
def test_a_minutes_rate_limit_inside_a_200_is_waited_out(site, clock, kind, code):
    site["/"] = lambda _hit: {"errcode": code if clock.now < 60 else 0}
    assert send(site.url, kind=kind) == 1


def test_a_long_text_keeps_to_twenty_messages_a_minute(site, clock):
    times = []
    site["/"] = lambda _hit: times.append(clock.now) or {}
    assert send(site.url, "word " * 800 * 45, kind="wecom") > 40
    assert all(later - first > 60 for first, later in zip(times, times[20:], strict=False))
    assert clock.now < 3 * 60


@pytest.fixture
def half_sent(site):
    """A text of three parts, whose second was refused once."""
    text = "\n".join(letter * 1500 for letter in "abc")
    site["/"] = lambda _hit: Answer({}, 500 if len(site.hits) == 2 else 200)
    with pytest.raises(StepError, match="1 of 3"):
        send(site.url, text, "", kind="discord")

    def again():
        before = len(site.hits)
        assert send(site.url, text, "", kind="discord") == 3
        return "".join(hit.json["content"].strip()[0] for hit in site.hits[before:])

    return again


def test_a_retry_sends_only_the_rest_and_a_later_post_is_whole(half_sent):
    assert (half_sent(), half_sent()) == ("bc", "abc")


def test_a_retry_much_later_sends_the_whole_text(half_sent, tmp_path):
    (bookmark,) = tmp_path.rglob("half-sent/*")
    os.utime(bookmark, (0, 0))
    assert half_sent() == "abc"


@pytest.mark.parametrize(
    ("kind", "answer", "retryable"),
    [
        ("webhook", Answer(status=410), False),
        ("webhook", Answer(status=401), False),
        ("webhook", Answer(status=404), True),
        ("slack", Answer("invalid_token", 403), False),
        ("discord", Answer({"code": 10015}, 404), False),
        ("wecom", Answer({"errcode": 93000}), False),
        ("wecom", Answer({"errcode": -1}), True),
        ("wecom", Answer({"errcode": 45009}), True),
        ("dingtalk", Answer({"errcode": 300005}), False),
        ("dingtalk", Answer({"errcode": [1]}), True),
        ("feishu", Answer({"code": 19021}), False),
    ],
)
def test_a_bad_key_or_a_target_that_is_gone_is_not_worth_a_retry(site, clock, kind, answer, retryable):
    site["/"] = answer
    with pytest.raises(StepError) as raised:
        send(site.url, kind=kind)
    assert raised.value.retryable is retryable
