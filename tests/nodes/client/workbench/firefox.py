"""A stock Firefox, driven over WebDriver BiDi with real clicks and keys. Playwright needs its own build."""

import json
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.project import PATIENCE, eventually

ENTER = "\ue007"
# With no name resolved, its background services reach nothing. The page is at loopback's address.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.enabled": False,
    "browser.region.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}
FIND = """(selector, text) => [...document.querySelectorAll(selector)].findLast((each) =>
    (each.textContent + (each.value ?? "")).includes(text) && !each.disabled && !each.ariaDisabled)"""

# The page may move or replace an element between any two commands. A click that misses it then does nothing.
AIM = """(element) => {
    element.scrollIntoView({block: "center"});
    window.aim?.abort();
    [window.aim, window.isHit] = [new AbortController(), false];
    const judge = (event) => {
        window.isHit = element.contains(event.target) && !element.disabled && !element.ariaDisabled;
        if (window.isHit) return;
        event.preventDefault();
        event.stopImmediatePropagation();
    };
    addEventListener("click", judge, {capture: true, signal: window.aim.signal});
}"""


@contextmanager
def firefox(program, profile):
    settings = (f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(settings))
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    announced = profile / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: announced.exists() and announced.read_text().rstrip().endswith("}"))
            port = json.loads(announced.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self.socket, self.ids, self.errors = socket, count(1), []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        id = next(self.ids)
        self.socket.send(json.dumps({"id": id, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(PATIENCE))).get("id") != id:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def call(self, function, *arguments):
        options = {"target": {"context": self.context}, "awaitPromise": True}
        reply = self.send("script.callFunction", functionDeclaration=function, arguments=arguments, **options)
        assert reply["type"] == "success", reply
        return reply["result"]

    def find(self, selector, text=""):
        """Waits for an element that has the text and can be used."""
        arguments = [{"type": "string", "value": each} for each in (selector, text)]
        return {"sharedId": eventually(lambda: self.call(FIND, *arguments).get("sharedId"))}

    def click(self, selector, text=""):
        eventually(lambda: self._hits(self.find(selector, text)))

    def _hits(self, element):
        self.call(AIM, element)
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": element}}
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self.perform("pointer", [move, *press])
        self.send("input.releaseActions", context=self.context)  # or the next would be a double click
        return self.call("() => (aim.abort(), isHit)")["value"]

    def type(self, selector, text):
        """In place of what the field holds."""
        self.call("(field) => (field.focus(), field.select?.())", self.find(selector))
        self.perform("key", [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")])

    def perform(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[source])
