"""The `streamer cluster` commands: init, gateway, worker and monitor."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli import incidents
from streamer.cli.options import FeedOption, SiteOption
from streamer.errors import create_missing_extra_error

if TYPE_CHECKING:
    from streamer.service.settings import Settings

commands = typer.Typer()
cluster = typer.Typer(help="Scale out and fail over on NATS JetStream.", no_args_is_help=True)
commands.add_typer(cluster, name="cluster")

ServersOption = Annotated[str, typer.Option(envvar="STREAMER_NATS", help="nats:// or tls:// URLs, comma-separated.")]
ModelOption = Annotated[
    str | None, typer.Option("--model", "-m", help="A model file or a shipped model. Default: uav.")
]
PrefixOption = Annotated[
    str | None, typer.Option(help="The root of all topics; it names the cluster. Default: streamer.")
]
BrokerOption = Annotated[str | None, typer.Option(help="The MQTT broker's URL. Default: mqtt://127.0.0.1:1883.")]
HttpOption = Annotated[
    str | None, typer.Option(help="HOST:PORT for metrics and health. Default: 127.0.0.1:8080, if free.")
]
EncodingOption = Annotated[str | None, typer.Option(help="Output encoding: msgpack (the default) or json.")]
NameOption = Annotated[
    str | None, typer.Option("--name", help="The name in the status topic. Default: a generated one.")
]
ConfigOption = Annotated[Path | None, typer.Option(envvar="STREAMER_CONFIG", help="A YAML file of serve's options.")]


def _load_cluster_settings(options: dict[str, Any], config: Path | None) -> "Settings":
    from streamer import logging_config
    from streamer.service.settings import load_settings

    if not find_spec("nats"):
        raise create_missing_extra_error("a cluster", "cluster")
    settings = load_settings(options, config)
    logging_config.configure(settings.log_level, settings.log_format)
    return settings


@cluster.command()
def init(
    context: typer.Context,
    nats: ServersOption,
    model: ModelOption = None,
    prefix: PrefixOption = None,
    partitions: Annotated[int, typer.Option(min=1, max=1024, help="Partition count: the maximum active workers.")] = 16,
    replicas: Annotated[int, typer.Option(min=1, max=5, help="The replica count of all stored data.")] = 3,
    lease: Annotated[float, typer.Option(min=2, max=3600, help="Seconds until a failed worker is replaced.")] = 12,
    backlog_gb: Annotated[
        float, typer.Option(min=0.01, max=1e6, help="Storage for readings that await a checkpoint.")
    ] = 4,
    config: ConfigOption = None,
) -> None:
    """Create a cluster's streams and buckets. Running it again changes nothing."""
    settings = _load_cluster_settings(context.params, config)
    from streamer import asyncio_helpers
    from streamer.cluster.streams import ClusterLayout, create_cluster
    from streamer.model.model import load_model
    from streamer.protocol.topics import Topics

    model_name = load_model(settings.model).name
    layout = ClusterLayout(Topics(settings.prefix).prefix, model_name, partitions, lease, replicas, backlog_gb)
    asyncio_helpers.run(create_cluster(nats, layout))
    typer.echo(f"The cluster is ready for gateways and workers: {layout}.")


@cluster.command()
def gateway(
    context: typer.Context,
    nats: ServersOption,
    model: ModelOption = None,
    feed: FeedOption = None,
    broker: BrokerOption = None,
    topic: Annotated[list[str] | None, typer.Option(help="Read only this filter; may be repeated.")] = None,
    state_dir: Annotated[str | None, typer.Option(help="For the journal. Default: your state directory.")] = None,
    max_journal_mb: Annotated[
        str | None, typer.Option(help="Megabytes of messages that may wait in the journal. Default: 1000.")
    ] = None,
    prefix: PrefixOption = None,
    http: HttpOption = None,
    encoding: EncodingOption = None,
    worker: NameOption = None,
    config: ConfigOption = None,
) -> None:
    """Forward readings from MQTT into the cluster's partitions."""
    settings = _load_cluster_settings(context.params, config)
    from streamer import asyncio_helpers
    from streamer.cluster.gateway import Gateway

    asyncio_helpers.run(Gateway(settings, nats, topic or ()).run())


@cluster.command("worker")
def run_worker(
    context: typer.Context,
    nats: ServersOption,
    model: ModelOption = None,
    site: SiteOption = None,
    max_tracks: Annotated[
        str | None, typer.Option(help="The limit on live tracks in each partition. Default: what fits in 1 GB.")
    ] = None,
    broker: BrokerOption = None,
    prefix: PrefixOption = None,
    http: HttpOption = None,
    encoding: EncodingOption = None,
    worker: NameOption = None,
    config: ConfigOption = None,
) -> None:
    """Process a subset of the partitions, and publish their beliefs over MQTT. SIGHUP reloads the site."""
    settings = _load_cluster_settings(context.params, config)
    from streamer import asyncio_helpers
    from streamer.cluster.worker import Worker

    asyncio_helpers.run(Worker(settings, nats).run())


@cluster.command("monitor")
def run_monitor(
    context: typer.Context,
    nats: ServersOption,
    model: ModelOption = None,
    site: SiteOption = None,
    authorized: incidents.AuthorizedOption = None,
    rule: incidents.RuleOption = None,
    quiet_seconds: incidents.QuietSecondsOption = None,
    sensor_timeout: incidents.SensorTimeoutOption = None,
    webhook: incidents.WebhookOption = None,
    webhook_secret: incidents.WebhookSecretOption = None,
    notify: incidents.NotifyOption = None,
    cot: incidents.CotOption = None,
    history_days: incidents.HistoryDaysOption = None,
    max_history_mb: incidents.MaxHistoryOption = None,
    broker: BrokerOption = None,
    state_dir: Annotated[
        str | None, typer.Option(help="For the working copy of the history. Default: your state directory.")
    ] = None,
    prefix: PrefixOption = None,
    http: Annotated[
        str | None, typer.Option(help="HOST:PORT for the page, the API and metrics. Default: 127.0.0.1:8080, if free.")
    ] = None,
    http_token: Annotated[
        str | None, typer.Option(help="Required by the page and the API beyond loopback; or set STREAMER_HTTP_TOKEN.")
    ] = None,
    encoding: EncodingOption = None,
    worker: NameOption = None,
    config: ConfigOption = None,
) -> None:
    """Compute the incidents of all partitions, send their alerts, and serve the page and the API.

    One monitor is active, and any others are standbys. SIGHUP reloads the site and the authorized list.
    """
    settings = _load_cluster_settings(context.params, config)
    from streamer import asyncio_helpers
    from streamer.cluster.monitor import Monitor

    asyncio_helpers.run(Monitor(settings, nats).run())
