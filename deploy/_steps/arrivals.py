"""The bucket's notifications, and the streaming job that reads them."""

import json
import re

from _steps.deployment import Deployment


def notify(deployment: Deployment) -> None:
    """The subscription comes first, as a topic with none drops what it is sent."""
    given, gcloud = deployment.given, deployment.gcloud
    topic = f"projects/{given.project}/topics/{given.name}"
    gcloud.create("pubsub topics", [topic])
    # Dataflow extends deadlines and retries by itself: no dead letters, order or exactly-once.
    settings = (f"--topic={topic}", "--ack-deadline=60", "--expiration-period=never")
    gcloud.create("pubsub subscriptions", [deployment.subscription], *settings)

    name, _, below = given.input.removeprefix("gs://").partition("/")
    bucket, prefix = f"gs://{name}", re.split(r"[*?[]", below)[0]
    kind = "storage buckets notifications"
    listed = json.loads(gcloud.run(gcloud.command(f"{kind} list", bucket, "--format=json")) or "[]")
    found = (each["Notification Configuration"] for each in listed)
    ours = [each for each in found if each["topic"].endswith(topic)]
    current = next((each for each in ours if each.get("object_name_prefix", "") == prefix), None)
    if not current:  # gcloud also lets the bucket's service agent publish to the topic
        settings = (f"--topic={topic}", "--event-types=OBJECT_FINALIZE", "--payload-format=json")
        only = [f"--object-prefix={prefix}"] if prefix else []
        gcloud.run(gcloud.command(f"{kind} create", bucket, *settings, *only))
    for each in ours:
        if each is not current:
            path = f"projects/_/buckets/{name}/notificationConfigs/{each['id']}"
            gcloud.run(gcloud.command(f"{kind} delete", path))


def start_or_update(deployment: Deployment) -> None:
    """An update hands what is under way to the new job."""
    given, gcloud = deployment.given, deployment.gcloud
    region = f"--region={given.region}"
    list_jobs = ("dataflow jobs list", region, "--status=active", "--format=value(name)")
    is_running = given.name in gcloud.run(gcloud.command(*list_jobs)).split()
    parameters = {
        "sdk_container_image": deployment.images["worker"],
        "subscription": deployment.subscription,
        **deployment.parameters,
    }
    pairs = [f"{name}={value}" for name, value in parameters.items()]
    # A value may hold commas. gcloud takes another separator between carets.
    separator = next("~" * n for n in range(1, 99) if "~" * n not in "".join(pairs))
    settings = {
        "template-file-gcs-location": deployment.template,
        "parameters": f"^{separator}^{separator.join(pairs)}",
        "service-account-email": deployment.account("worker"),
        "temp-location": f"{deployment.bucket}/temp",
        "staging-location": f"{deployment.bucket}/staging",
        "num-workers": given.num_workers,
        "max-workers": given.max_workers,
        "worker-machine-type": given.machine_type,
        "worker-zone": given.worker_zone,
        "network": given.network,
        "subnetwork": given.subnetwork,
        "dataflow-kms-key": given.kms_key,
        "disable-public-ips": given.private_ips,
        "enable-streaming-engine": True,
        "update": is_running,
    }
    flags = [f"--{n}" if v is True else f"--{n}={v}" for n, v in settings.items() if v]
    print(gcloud.run(gcloud.command("dataflow flex-template run", given.name, region, *flags)))
