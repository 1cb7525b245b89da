"""`streamer incidents test-alert`, with channels from options, variables and the config file."""

import os

from standardwebhooks import Webhook

from support.alert_receivers import CotReceiver, WebhookReceiver
from support.brokers import wait_until

SECRET = "whsec_" + "QUJD" * 8


def test_a_test_alert_reaches_each_channel_and_names_the_one_that_fails(cli, tmp_path):
    with WebhookReceiver() as hook, WebhookReceiver(lambda _: 404) as failing, CotReceiver() as tak:
        config = tmp_path / "service.yaml"
        config.write_text(f"webhook: ['{hook.url}', '{failing.url}']\nwebhook_secret: {SECRET}\nstate_dir: state\n")
        environment = os.environ | {"STREAMER_NOTIFY": hook.apprise_url}
        process = cli("incidents", "test-alert", "--config", config, "--cot", tak.url, ok=False, env=environment)
        assert b"Test alert" in wait_until(lambda: tak.events)[0]
    results = dict(line.strip().split(maxsplit=1) for line in process.stdout.splitlines()[2:])
    assert results == {"notify-1": "sent", "webhook-1": "sent", "webhook-2": "failed: HTTP 404", "cot-1": "sent"}
    (request,) = (request for request in hook.requests if "webhook-id" in request.headers)
    assert Webhook(SECRET).verify(request.data, request.headers)["type"] == "test"
    assert "s3cret" not in process.stdout and not process.stderr
