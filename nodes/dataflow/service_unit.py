"""The systemd user unit that keeps one project's dataflow running."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from switchboard.common.errors import InputError

# `up` prints the workbench's link, which holds the token, so its stdout stays out of the system's log.
# It fails while another dataflow has the project, and is then tried again until that one has ended.
_UNIT = """\
[Unit]
Description=Switchboard in {project}
StartLimitIntervalSec=0

[Service]
WorkingDirectory={project}
ExecStart={program} up --no-open
Environment={path}
StandardOutput=null
StandardError=journal
Restart=on-failure
RestartSec=5
KillMode=mixed

[Install]
WantedBy=default.target
"""


@dataclass
class Unit:
    project: Path

    @property
    def name(self) -> str:
        words = re.findall(r"[a-z0-9]+", self.project.name.lower())[:5]
        tag = hashlib.sha256(os.fsencode(self.project)).hexdigest()[:8]
        return "-".join(["switchboard", *(word[:20] for word in words), tag]) + ".service"

    @property
    def file(self) -> Path:
        configuration = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return configuration / "systemd/user" / self.name

    @property
    def link(self) -> Path:
        """What `systemctl enable` makes. That command fails in a shell that cannot reach systemd."""
        return self.file.parent / "default.target.wants" / self.name

    def text(self, program: str, path: str) -> str:
        """`program` is the `switchboard` command, and `path` the PATH that pipelines get."""
        project = str(self.project)
        for value in (project, program, path):
            if re.search("[\x00-\x1f\x7f\ud800-\udfff]", value):
                raise InputError(f"A unit cannot hold {value!r}. Rename that folder.")
        if re.search(r"""["'\\]""", program):
            raise InputError(f"systemd starts no program with a quote or a backslash in its path: {program}")
        if project.endswith((" ", "\\")):  # the one would be dropped, and the other would join two lines
            project += "/"
        fields = {"project": project, "program": _quoted(program), "path": _quoted(f"PATH={path}")}
        return _UNIT.format(**{name: value.replace("%", "%%") for name, value in fields.items()})


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.:=+-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
