"""Drives headless Chromium through its DevTools protocol, on a pair of pipes."""

import itertools
import json
import os
import select
import subprocess

_TIMEOUT = 120
_FLAGS = "--headless --disable-gpu --disable-background-networking --remote-debugging-pipe"
# Chromium will not start as root with its sandbox.
_FLAGS += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)


class Browser:
    def __init__(self, profile):
        # Chromium reads commands from descriptor 3 and answers on 4.
        launch = f'exec chromium {_FLAGS} --user-data-dir="$0" 3<&0 4>&1 <&- >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", launch, profile], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._ids, self._unread, self._session = itertools.count(1), b"", {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self._session = {}
        self._send("Browser.close", {})
        self._process.communicate(timeout=_TIMEOUT)

    def open(self, path, state=""):
        for url in ("about:blank", f"{path.as_uri()}#{state}"):  # A change of fragment alone loads nothing.
            self.events.clear()
            self.call("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self.events.append(self._receive())

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, condition):
        self.evaluate(f"new Promise((done) => setInterval(() => ({condition}) && done(), 10))")

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent)"
        )

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def call(self, method, **parameters):
        number = self._send(method, parameters)
        while (message := self._receive()).get("id") != number:
            self.events.append(message)
        return message["result"]

    def _send(self, method, parameters):
        message = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        return message["id"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _TIMEOUT)[0], "Chromium does not answer"
            received = os.read(self._process.stdout.fileno(), 1 << 16)
            assert received, "Chromium has ended"
            self._unread += received
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
