"""Times how long the workbench takes to open runs of 500 steps and a history of 10,000 runs.

Run it with `python -m benchmarks.workbench`. It needs Chromium on PATH.
Each page is opened in a new browser profile, so nothing is cached.
"""

import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from tests.project import TOY, Project

STEPS, RUNS = 500, 10_000
SHAPES = {
    "chain": lambda n: [n - 1],
    "fan-out": lambda n: [0],
    "25 layers of 20": lambda n: [n - 20, n // 20 * 20 - 20 + (n * 7) % 20],
}
PAINTED = """async ([selector, count]) => {
    while (document.querySelectorAll(selector).length < count) await new Promise(requestAnimationFrame);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() / 1000;
}"""


def echo(number: int, after: list[int]) -> dict[str, Any]:
    earlier = [f"s{other}" for other in set(after) if 0 <= other < number]
    return {"id": f"s{number}", "agent": "toy", "input": {"op": "echo", "value": number}, "after": earlier}


def open_once(browser: Browser, project: Project, path: str, selector: str, count: int) -> float:
    """Seconds from the start of navigation until `count` elements have been painted."""
    signed_in = {"origin": project.url, "localStorage": [{"name": "token", "value": project.token}]}
    with browser.new_context(storage_state={"cookies": [], "origins": [signed_in]}) as context:
        page = context.new_page()
        page.goto(f"{project.url}/#{path}", wait_until="commit")
        return float(page.evaluate(PAINTED, [selector, count]))


def main(quick: bool = False) -> None:
    repeats = 1 if quick else 5
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        project = Project(folder)
        try:
            http = project.up(files=[TOY], observers=False).http
            with ThreadPoolExecutor(8) as pool:
                list(
                    pool.map(lambda n: project.run({"name": f"run {n}", "steps": [echo(0, [])]}), range(RUNS))
                )
            pages = {
                f"History of {RUNS:,} runs": ("/history", ".run-row", 50),
                "A search in it": ("/history?q=run+77", ".run-row", 50),
                "Insights over it": ("/insights", ".day", 7),
            }
            for shape, after in SHAPES.items():
                run = project.run([echo(number, after(number)) for number in range(STEPS)])
                pages[f"Graph of {STEPS} steps, {shape}"] = (f"/runs/{run['id']}", ".node", STEPS)
            pages[f"Timeline of {STEPS} steps"] = (f"/runs/{run['id']}?tab=timeline", ".bar", STEPS)

            browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
            print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Chromium {browser.version}")
            print(f"| Page | Median of {repeats} | Slowest |\n|---|---|---|")
            for name, page in pages.items():
                times = [open_once(browser, project, *page) for _ in range(repeats)]
                print(f"| {name} | {statistics.median(times):.2f} s | {max(times):.2f} s |", flush=True)
            start = time.perf_counter()
            http.get("/api/export.csv").raise_for_status()
            print(f"CSV export: {time.perf_counter() - start:.2f} s")
        finally:
            project.down()


if __name__ == "__main__":
    main()
