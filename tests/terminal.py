"""A command on a real terminal."""

import os
import pty
import select


def read_until(stream, text):
    """What a process has written, up to and including `text`."""
    seen = b""
    while text.encode() not in seen:
        assert select.select([stream], [], [], 120)[0], f"No {text!r} in {seen!r}"
        piece = os.read(stream.fileno(), 1)
        assert piece, f"No {text!r} in {seen!r}"
        seen += piece
    return seen.decode()


class Terminal:
    def __init__(self, project, *args, env=None):
        ours, theirs = pty.openpty()
        self.process = project.spawn(*args, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.screen = os.fdopen(ours, "r+b", buffering=0)

    def expect(self, text, then=None):
        shown = read_until(self.screen, text)
        if then is not None:
            self.screen.write(f"{then}\n".encode())
        return shown

    def exit_code(self):
        with self.screen:
            return self.process.wait(120)
