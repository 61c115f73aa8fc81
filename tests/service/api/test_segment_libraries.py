"""Segment's own JavaScript libraries, set up as the manual says, against a server with keys."""

import json
import re
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from browser import Browser
from filelock import FileLock
from harness import Server, eventually, program

LIBRARIES = Path(__file__).parents[2] / "segment_libraries"
MANUAL = (Path(__file__).parents[3] / "docs/apps.md").read_text(encoding="utf-8")
ORDER = {"order_id": "o-1", "products": [{"product_id": "stove", "price": 5, "quantity": 2}, {"sku": "gas"}]}
SHOPPED = [("gas", "Order Completed", None), ("stove", "Order Completed", 10), ("tent", "Product Viewed", None)]


@pytest.fixture(scope="module")
def libraries():
    """The folder of the packages, installed afresh if the lock file has changed."""
    npm, folder = program("npm"), LIBRARIES / "node_modules"
    wanted, installed = (LIBRARIES / "package-lock.json").read_bytes(), folder / "installed.json"
    with FileLock(LIBRARIES / "install.lock"):
        if not installed.exists() or installed.read_bytes() != wanted:
            done = subprocess.run([npm, "ci"], cwd=LIBRARIES, capture_output=True, text=True, timeout=300)
            assert done.returncode == 0, done.stderr
            installed.write_bytes(wanted)
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A shop's pages, on another origin than the server's: their folder, and their address."""
    folder = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as pages:
        threading.Thread(target=pages.serve_forever, args=[0.05]).start()
        yield folder, f"http://127.0.0.1:{pages.server_port}"
        pages.shutdown()


@pytest.fixture(scope="module")
def collector(libraries, site, tmp_path_factory):
    settings = {"api_key": "admin-key", "ingest_key": "ingest-key", "cors_origins": site[1], "log_level": "debug"}
    with Server(tmp_path_factory.mktemp("collector"), **settings) as running:
        yield running


@pytest.fixture(scope="module")
def page(libraries, site, collector):
    """Its policy lets it reach the server and nothing else. A breach would show among the browser's complaints."""
    folder, _ = site
    (folder / "library").symlink_to(libraries / "@segment/analytics-next/dist/umd")
    policy = f"default-src 'none'; script-src 'self' 'unsafe-inline'; img-src data:; connect-src {collector.url}"
    (folder / "index.html").write_text(
        f'<meta http-equiv="Content-Security-Policy" content="{policy}"><link rel="icon" href="data:,">'
        '<script src="library/index.js"></script>'
    )
    browser = Browser()
    yield browser
    browser.driver.quit()


def example(package, server):
    """The manual's lines after its import of that package, which make `analytics`."""
    lines = re.search(rf'```js\nimport .* from "@segment/{package}";\n([^`]*)```', MANUAL)[1]
    assert "localhost:8000" in lines
    return lines.replace("localhost:8000", server.url.removeprefix("http://"))


def history(server, user):
    return [(edge["item"], edge["type"], edge["value"]) for edge in server.get("/v1/neighbors", user=user)["edges"]]


def answered(server):
    return {(line["route"], line["status"]) for line in map(json.loads, server.log.splitlines()) if "route" in line}


@pytest.mark.parametrize(("strategy", "paths"), [("standard", "tipsga"), ("batching", "b")])
def test_analytics_next_in_a_browser(page, site, collector, strategy, paths):
    delivery = json.dumps({"strategy": strategy, "config": {"size": 7}})
    setup = example("analytics-next", collector).replace("apiHost:", f"deliveryStrategy: {delivery}, apiHost:")
    page.open(site[1])
    page.driver.execute_async_script(
        f"""const [user, order, done] = arguments, {{ AnalyticsBrowser }} = AnalyticsNext;
        {setup}
        (async () => {{
          await analytics.reset();
          await analytics.page();
          await analytics.screen("Home");
          await analytics.track("Product Viewed", {{ product_id: "tent" }});
          await analytics.identify(user);
          await analytics.group("a team");
          await analytics.alias(user, "former-" + user);
          await analytics.track("Order Completed", order);
        }})().then(done);""",
        strategy,
        ORDER,
    )
    eventually(lambda: {(f"/v1/{path}", 200) for path in paths} <= answered(collector), 60)
    assert history(collector, strategy) == history(collector, f"former-{strategy}") == SHOPPED
    assert page.complaints() == []


def test_analytics_node(collector):
    script = f"""import {{ Analytics }} from "@segment/analytics-node";
        {example("analytics-node", collector)}
        analytics.on("error", (error) => {{ console.error(error); process.exitCode = 1; }});
        analytics.page({{ anonymousId: "cookie" }});
        analytics.track({{ anonymousId: "cookie", event: "Product Viewed", properties: {{ product_id: "tent" }} }});
        analytics.identify({{ userId: "node", anonymousId: "cookie" }});
        analytics.track({{ userId: "node", event: "Order Completed", properties: {json.dumps(ORDER)} }});
        await analytics.closeAndFlush();"""
    command = [program("node"), "--input-type=module", "--eval", script]
    done = subprocess.run(command, cwd=LIBRARIES, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert history(collector, "node") == SHOPPED
