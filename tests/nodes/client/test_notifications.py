"""tests/examples/test_daily_digest.py covers signatures, retries and restarts."""

import json

from tests.project import eventually
from tests.website import Answer

pytest_plugins = ["tests.website"]


def test_a_temporary_dataflow_tells_of_its_run_and_a_dead_target_holds_up_no_other(project, site):
    site["/dead"], site["/chat"] = Answer(status=503), "ok"
    targets = (
        f'[notify.{n}]\nurl = "{site.url}/{n}"\nkind = "slack"\non = ["failed"]\n' for n in ("dead", "chat")
    )
    project.write("config.toml", "".join(targets))
    project.write("job.yaml", "name: nightly\nsteps:\n  - run: echo no space left >&2; exit 3\n")
    done = project.wire(["shell"], observers=False).cli("run", "job.yaml", "--json")
    (told,) = eventually(lambda: site.posts("/chat"))
    assert told.json["text"].startswith("*nightly: failed*")
    assert f"switchboard show {json.loads(done.stdout)['id']}" in told.json["text"]


def test_a_target_that_answers_410_gets_no_more_news(project, site):
    site["/gone"], site["/here"] = Answer(status=410), {}
    targets = (f'[notify.{n}]\nurl = "{site.url}/{n}"\non = ["succeeded"]\n' for n in ("gone", "here"))
    project.write("config.toml", "".join(targets))
    project.wire(["shell"], observers=False).start()
    project.run([{"run": "true"}], plan_only=True)  # a preview is no news
    ids = [project.run([{"run": "true"}])["id"] for _ in range(2)]
    eventually(lambda: [post.json["data"]["id"] for post in site.posts("/here")] == ids)
    store = project.dir / ".switchboard" / "webhooks.json"
    eventually(lambda: len(set(json.loads(store.read_text()).values())) == 1)
    assert len(site.posts("/gone")) == 1
