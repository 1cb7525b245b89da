import pytest

from streamer import InputError
from streamer.mqtt.broker_settings import resolve_broker
from streamer.service.settings import Settings, load_settings
from streamer.shipped import CONFIGS


def test_an_option_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "service.yaml"
    config.write_text("prefix: file\nworker: no\nEncoding: JSON\nstate-dir: state\nprotocol: 5\nhttp: 1\nusername:\n")
    monkeypatch.setenv("STREAMER_PREFIX", "variable")
    monkeypatch.setenv("STREAMER_HTTP", "2")
    settings = load_settings({"prefix": "option", "http": None}, config)
    assert (settings.prefix, settings.http, settings.worker, settings.encoding) == ("option", "2", "no", "json")
    assert (settings.get_state_directory(), settings.protocol, settings.username) == (tmp_path / "state", "5", None)


def test_a_password_in_a_variable_beats_the_files_password_file(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("from a file\n")
    (config := tmp_path / "service.yaml").write_text("username: me\npassword_file: secret\n")
    assert load_settings({}, config).resolve().password == "from a file"
    monkeypatch.setenv("STREAMER_PASSWORD", "from a variable")
    assert load_settings({}, config).resolve().password == "from a variable"
    assert load_settings({"password_file": secret}, config).resolve().password == "from a file"


def test_site_is_relative_to_the_config_file_and_feeds_are_a_list(tmp_path, monkeypatch):
    (config := tmp_path / "service.yaml").write_text("site: yard.geojson\nfeed:\n  - a=x/#\n  - b=y\n")
    settings = load_settings({"feed": ()}, config)
    assert (settings.site, settings.feed) == (tmp_path / "yard.geojson", ("a=x/#", "b=y"))
    monkeypatch.setenv("STREAMER_SITE", "other.geojson")
    monkeypatch.setenv("STREAMER_FEED", "remote-id=roof, north/#, c=z d=+")
    for settings in (load_settings({}, config), Settings()):
        assert (settings.site.name, settings.feed) == ("other.geojson", ("remote-id=roof, north/#", "c=z", "d=+"))
    assert load_settings({"feed": ["e=v,f=w"]}, config).feed == ("e=v,f=w",)


def test_the_sample_config_gives_the_defaults():
    assert load_settings({}, CONFIGS / "service.yaml") == Settings(http="127.0.0.1:8080")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: uav\nbrokr: x\n", "service.yaml:2: unknown setting 'brokr'; did you mean 'broker'"),
        ("encoding: xml\n", "service.yaml:1: encoding: .*'msgpack' or 'json'"),
        ("prefix: a\nprefix: b\n", "service.yaml:2: give prefix once"),
        ("password: 'hunter2\n", "service.yaml:2: "),
        ("feed: {remote-id: x}\n", "service.yaml:1: feed must be a list of NAME=TOPIC"),
        ("- uav\n", "not a list of settings"),
    ],
)
def test_a_faulty_config_names_its_line(tmp_path, text, message):
    (tmp_path / "service.yaml").write_text(text)
    with pytest.raises(InputError, match=message) as exception_info:
        load_settings({}, tmp_path / "service.yaml")
    assert "hunter2" not in str(exception_info.value)


def test_each_broker_and_prefix_has_its_own_state_folder():
    default_settings, same = (
        Settings(broker="localhost"),
        Settings(broker="mqtt://me:secret@localhost:1883", prefix="streamer/"),
    )
    others = Settings(broker="localhost:1884"), Settings(broker="localhost", prefix="b")
    assert default_settings.get_state_directory() == same.get_state_directory()
    assert len({candidate.get_state_directory() for candidate in (default_settings, *others)}) == 3


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("localhost", "mqtt://localhost:1883"),
        ("MQTTS://me:hunter2@Localhost", "mqtts://localhost:8883"),
        ("ws://[::1]:9001", "ws://[::1]:9001/mqtt"),
    ],
)
def test_broker_urls(url, shown):
    assert str(resolve_broker(url)) == shown
    assert "hunter2" not in repr(resolve_broker(url))


@pytest.mark.parametrize("url", ["http://me:hunter2@localhost", "mqtt://me:hunter2/x@localhost", "me:hunter2@:1", ""])
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(InputError, match="broker '") as exception_info:
        resolve_broker(url)
    assert "hunter2" not in str(exception_info.value)
