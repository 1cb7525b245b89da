"""The live page behind a real nginx, with TLS, a path prefix and a token, in Chromium and in Firefox."""

import getpass

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from playwright.sync_api import expect

from support.brokers import Client, Mosquitto, Server
from support.browser import browser  # noqa: F401
from support.firefox import launch_firefox, list_console_errors
from support.live_page import publish_flights, write_site
from support.programs import create_self_signed_certificate, require_program
from support.service_harness import ServiceProcess, write_uav_variant

# ruff: noqa: F811

pytestmark = pytest.mark.slow
TOKEN = "s3cret"
# The location is that of docs/web.md.
NGINX_CONFIG = """
daemon off; master_process off; user {user}; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {certificate};
        ssl_certificate_key {key};
        location /streamer/ {{ proxy_pass http://127.0.0.1:{service_port}/; }}
        location /other/ {{ default_type text/plain; return 200 "cookie=$http_cookie"; }}
    }}
}}
"""


class Nginx(Server):
    def __init__(self, directory, service):
        super().__init__(directory)
        certificate, key = create_self_signed_certificate(self.directory)
        settings = {"port": self.port, "service_port": service.port, "certificate": certificate, "key": key}
        (self.directory / "nginx.conf").write_text(NGINX_CONFIG.format(user=getpass.getuser(), **settings))

    def build_command(self):
        return [require_program("nginx"), "-p", self.directory, "-c", "nginx.conf", "-e", "stderr"]


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Yield the proxy's origin. The tracks `first` and `second` have open incidents."""
    directory = tmp_path_factory.mktemp("proxy")
    model_path = write_uav_variant(directory / "uav.yaml", {"ageing": "{fresh: 200, stale: 250}"})
    options = "--site", write_site(directory / "site.geojson"), "--http-token", TOKEN
    with (
        Mosquitto(directory / "broker") as broker,
        ServiceProcess(directory / "service", broker, *options, model=model_path) as service,
        Nginx(directory / "nginx", service.wait_until_ready()) as nginx,
        Client(broker) as client,
    ):
        publish_flights(client, {"first": (0, 150), "second": (90, 300)})
        yield f"https://127.0.0.1:{nginx.port}"


def test_chromium_signs_in_acknowledges_and_signs_out(origin, browser):
    with browser.new_context(ignore_https_errors=True) as context:
        page, responses = context.new_page(), []
        page.goto(f"{origin}/streamer/#track=first")
        page.get_by_label("token").fill(TOKEN)
        page.on("response", lambda response: responses.append(response))
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("first")
        page.get_by_role("link", name="Overview").click()
        expect(page.locator(".locator .land")).to_be_visible()
        item = page.locator(".incident", has_text="first")
        item.get_by_role("button", name="Acknowledge").click()
        expect(item).to_contain_text("acknowledged")
        assert [response.url for response in responses if response.status >= 400] == []
        assert all(response.url.startswith(f"{origin}/streamer/") for response in responses)
        assert [(cookie["path"], cookie["secure"]) for cookie in context.cookies()] == [("/streamer", True)]
        assert context.new_page().goto(f"{origin}/other/").text() == "cookie="
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("token")).to_be_visible()
        assert not context.cookies()


def test_firefox_shows_every_screen_by_keyboard(origin):
    with launch_firefox() as firefox:

        def find_by_text(path, text):
            return firefox.find_element(By.XPATH, f'//{path}[contains(., "{text}")]')

        firefox.navigate(f"{origin}/streamer/")
        firefox.find_element(By.NAME, "token").send_keys(TOKEN, Keys.ENTER)
        find_by_text("li[contains(@class, 'incident')][1]", "inside")
        firefox.find_element(By.CSS_SELECTOR, "path.zone[data-severity=critical]")
        count_red_pixels = """const canvas = document.querySelector(".map canvas");
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return data.filter((red, index) => index % 4 === 0 && red > 190 && data[index + 1] < 60).length;"""
        Wait(firefox, 30).until(lambda _: firefox.execute_script(count_red_pixels, sandbox=None) > 50)
        find_by_text("li[contains(., 'second')]//button", "Note").send_keys(Keys.ENTER)
        firefox.find_element(By.TAG_NAME, "textarea").send_keys("a kite", Keys.TAB, "gate 2", Keys.ENTER)
        find_by_text("li", "acknowledged by gate 2: a kite")
        find_by_text("a", "Review").send_keys(Keys.ENTER)
        find_by_text("p", "first: threat is high")
        find_by_text("button", "Play").send_keys(Keys.ENTER)
        find_by_text("a", "All incidents").send_keys(Keys.ENTER)
        find_by_text("td", "a kite")
        find_by_text("a", "Overview").send_keys(Keys.ENTER)
        find_by_text("table//a", "second").send_keys(Keys.ENTER)
        firefox.find_element(By.CSS_SELECTOR, ".node")
        assert list_console_errors(firefox) == []
        find_by_text("button", "Sign out").send_keys(Keys.ENTER)
        firefox.find_element(By.NAME, "token")
