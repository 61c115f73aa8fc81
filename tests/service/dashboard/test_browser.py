"""The pages, in Chromium against real servers."""

from urllib.parse import urlencode

from harness import Server, eventually
from selenium.webdriver import ActionChains, Keys

MARKUP = "<img src=x onerror=alert(1)><a href=/x>a&b=#c?</a>"
PREDICTED = ".predictions a"


def titles(server, **query):
    return [entry["metadata"]["title"] for entry in server.get("/v1/predict", k=8, metadata=True, **query)["items"]]


def test_an_empty_store_shows_the_first_step_and_then_follows_the_server(page, server):
    page.open(f"{server.url}/#embeddings")
    page.shows("The map appears once items have events.")
    page.click("Models")
    page.shows("No versions yet.")
    page.click("Overview")
    page.shows(f"curl '{server.url}/v1/events'", "pre")
    server.post("/v1/events", [{"user": "ada", "item": item} for item in "xyz"])
    page.until(lambda: page.texts(".summary .value") == ["3", "1", "3", "Untrained"])
    assert not page.texts("pre")
    page.settle()
    assert page.complaints() == []

    server.stop()
    page.shows("The server cannot be reached.", ".summary [role=alert]")
    assert page.texts(".summary .value")[0] == "3"
    server.start()
    page.until(lambda: not page.texts(".problem:not(:empty)"))


def test_a_user_is_found_and_sent_an_event_by_keyboard_alone(page, shop):
    page.open(f"{shop.url}/#user")
    page.settle()
    page.press(Keys.TAB * 7, "TOMER-12")
    found = [entry["user"] for entry in shop.get("/v1/users/search", text="tomer-12", k=8)["users"]]
    page.until(lambda: page.texts("[role=option] .name") == found)
    page.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    before = titles(shop, user=found[1])
    page.until(lambda: page.texts(PREDICTED) == before)
    assert "JODIE" in "".join(page.texts(".reasons"))
    page.shows("Churn")

    page.press(Keys.TAB * 3, "cedar easel")
    page.until(lambda: page.texts("[role=option] .name") == ["Cedar easel"])
    page.press(Keys.DOWN, Keys.ENTER, Keys.ENTER)
    page.shows("Stored an event on cedar-easel.")
    assert page.texts(PREDICTED) == titles(shop, user=found[1]) != before
    assert page.texts(".timeline a")[0] == "Cedar easel"
    assert page.texts(".predictions .badge")
    assert page.complaints() == []


def test_the_slider_predicts_for_a_later_time_and_the_timeline_turns_pages(page, shop):
    page.open(f"{shop.url}/#user?user=customer-1")
    page.settle()
    now = page.texts(".chance")
    page.find("[type=range]").send_keys(Keys.END)
    page.shows("In 90 days")
    page.press(Keys.LEFT)
    page.shows("In 30 days")
    later = titles(shop, user="customer-1", at=shop.get("/v1/status")["clock"] + 30 * 86_400)
    page.until(lambda: page.texts(PREDICTED) == later and page.texts(".chance") != now)

    eighth = shop.get("/v1/neighbors", user="customer-1")["edges"][7]["item"]
    page.click("Older")
    page.until(lambda: page.texts(".timeline a")[0] == shop.get("/v1/items", item=eighth)["title"])
    assert page.driver.switch_to.active_element.text == "Older"


def test_a_click_on_the_map_shows_an_items_neighbours_and_a_walk(page, shop):
    page.open(f"{shop.url}/#embeddings?user=customer-1")
    page.shows("Arrows follow customer-1 through 12 events")
    page.shows("The dotted line is the walk.")
    page.settle()
    assert {"Camping", "Coffee"} <= set(page.texts(".legend li"))
    ActionChains(page.driver, duration=0).move_to_element(page.find(".point")).perform()
    title = page.until(lambda: page.texts(".tip:not([hidden]) strong"))[0]
    ActionChains(page.driver, duration=0).click().perform()
    page.shows(f"Similar to {title}")
    nearest = shop.get("/v1/similar", item=title.lower().replace(" ", "-"), k=6, metadata=True)["items"]
    assert page.texts(".ranked a") == [entry["metadata"]["title"] for entry in nearest]
    page.until(lambda: page.texts(".walk a")[:1] == [title])
    assert page.complaints() == []


def test_every_page_fits_a_phone_and_the_theme_follows_the_system_until_chosen(page, shop):
    page.emulate(360, 740, "dark")
    shop.post("/v1/events", {"user": "w" * 256, "item": "cedar-tent"})
    for name in ("Overview", f"User?user={'w' * 256}", "Embeddings?user=customer-2&item=cedar-tent", "Models"):
        page.open(f"{shop.url}/#{name.lower()}")
        page.shows(name.partition("?")[0], "[aria-current]")
        page.settle()
        assert page.script("return document.documentElement.scrollWidth") <= 360, name

    def brightness():
        return int(page.find("body").value_of_css_property("background-color").split(",")[1])

    assert brightness() < 50
    page.click("Light")
    page.driver.refresh()
    assert brightness() > 200


def test_a_read_key_shows_everything_and_markup_stays_text(page, tmp_path):
    with Server(tmp_path / "store", api_key="admin-key", read_key="read-key") as server:
        server.post("/v1/items", {"item": MARKUP, "title": MARKUP, "categories": [MARKUP]})
        server.post("/v1/events", [{"user": MARKUP, "item": item, "type": MARKUP} for item in ("x", MARKUP)])
        page.open(f"{server.url}/#user?{urlencode({'user': MARKUP})}")
        page.shows("This server needs an API key.", "dialog[open]")
        page.press("wrong", Keys.ENTER)
        page.shows("does not know this key", "dialog[open]")
        page.press("read-key", Keys.ENTER)
        page.settle()
        assert page.texts("h1") == page.texts(".timeline a")[:1] == page.texts(".timeline .badge")[:1] == [MARKUP]

        page.click("Send")
        page.shows("needs the ingest key", "dialog[open]")
        page.press(Keys.ESCAPE)
        page.shows("needs the ingest key", ".outcome.failed")
        assert server.get("/v1/status")["events"] == 2
        page.click("Send")
        page.find("dialog[open]")
        page.press("admin-key", Keys.ENTER)
        page.shows("Stored an event")
        assert server.get("/v1/status")["events"] == 3
        assert not page.texts("main img, main a[href='/x']")

        page.click(MARKUP)
        page.shows(f"Similar to {MARKUP}")
        page.shows(MARKUP, ".legend li")
        page.settle()
        assert not page.texts("main img, main a[href='/x']")
        assert [each for each in page.complaints() if "status of 40" not in each] == []


def test_the_reference_calls_the_api_with_nothing_from_elsewhere(page, shop):
    page.open(f"{shop.url}/docs#/operations/healthz_healthz_get")
    page.find(".try-out__btn")
    page.click(page.texts(".try-out__btn")[0])
    page.click("Execute")
    page.shows('"ok"', ".live-responses-table")
    loaded = page.script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(url.startswith(shop.url) for url in loaded)
    assert page.complaints() == []


def test_training_makes_a_version_that_can_be_rolled_back(page, shop):
    page.open(f"{shop.url}/#models")
    page.shows(f"{shop.get('/v1/models')['versions'][0]['metrics']['mrr']:.3f}", "td")
    page.click("Train now")
    page.find("progress")
    eventually(lambda: shop.get("/v1/train")["state"] not in ("queued", "running"))
    page.click("Roll back")
    page.driver.switch_to.alert.accept()
    page.shows("v1 is live.")
    assert shop.get("/v1/status")["model"] == "v1"
    assert page.texts("td button") == ["Make live"]
