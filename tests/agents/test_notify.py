from tests.project import eventually
from tests.scripted_model import direct, plan, step

pytest_plugins = ["tests.website"]


def test_targets_follow_the_configuration_and_a_models_post_asks_first(project, model, site):
    post = [{"agent": "notify", "input": {"to": "team", "text": "hi"}}]
    site["/hook"] = {}
    project.up(["notify", "rss"], model=model, observers=False)
    refused = project.http.post("/api/runs", json={"pipeline": {"steps": post}})
    assert (refused.status_code, "[notify.NAME]" in refused.text) == (422, True)
    model.on("plan", direct("I cannot."))
    project.run("Tell the team")
    assert "notify" not in model.requests[0].text

    project.write("config.toml", f'[notify.team]\nurl = "{site.url}/hook"')
    eventually(
        lambda: project.http.post("/api/pipelines/check", json={"pipeline": {"steps": post}}).is_success
    )
    model.on("plan", plan(step("notify", to="team", text="hi"))).on("answer", "Sent.")
    run = project.run("Tell the team")
    assert (run["status"], site.hits) == ("waiting", [])
    assert site.url not in model.requests[-1].text
    project.http.post(f"/api/runs/{run['id']}/approve?wait=60")
    assert [hit.json["data"]["text"] for hit in site.hits] == ["hi"]
