"""A Cloud Monitoring policy that tells of a job that failed, ran out of time or never began."""

import argparse
import json
from typing import Any

from _steps.deployment import Deployment
from _steps.gcloud import Gcloud

_NAME_ONLY = "--format=value(name)"


def create_or_update(deployment: Deployment) -> None:
    given, gcloud = deployment.given, deployment.gcloud
    channels = [_email_channel(gcloud, to) if "@" in to else to for to in given.alert]
    policy = _policy(given, channels)
    flag = f"--policy={json.dumps(policy)}"
    kind = gcloud.released_or_alpha("monitoring policies")
    if name := _find(gcloud, kind, f'displayName="{policy["displayName"]}"'):
        gcloud.run(gcloud.command(f"{kind} update", name, flag))
    else:
        gcloud.run(gcloud.command(f"{kind} create", flag))


def _policy(given: argparse.Namespace, channels: list[str]) -> dict[str, Any]:
    job = f'{{monitored_resource="dataflow_job",job_name="{given.name}"}}'
    failed, elapsed = (
        f"dataflow_googleapis_com:job_{m}{job}" for m in ("is_failed", "elapsed_time")
    )
    signs = [f"max_over_time({failed}[1h]) > 0"]
    if given.on_arrival:
        signs.append(f"absent_over_time({elapsed}[1h])")
        title = f"{given.name}: the job has stopped"
        trouble = "failed, or has not run for an hour"
    else:
        signs += [
            # At its time limit a job is cancelled, which does not count as failing.
            f"max_over_time({elapsed}[1h]) > {round(given.max_hours * 3600 * 0.95)}",
            f"absent_over_time({elapsed}[{given.alert_after_hours}h])",
        ]
        title = f"{given.name}: a failed or missing night"
        trouble = (
            f"failed, reached its time limit, or has not run for {given.alert_after_hours} hours"
        )
    condition = {
        "query": " or ".join(signs),
        "evaluationInterval": "300s",
        "disableMetricValidation": True,  # a project has none of these before its first job
    }
    advice = (
        f"The job {given.name} {trouble}. Its next run takes up what is left. See "
        f"https://console.cloud.google.com/dataflow/jobs?project={given.project}"
    )
    return {
        "displayName": title,
        "documentation": {"content": advice, "mimeType": "text/markdown"},
        "combiner": "OR",
        "conditions": [{"displayName": title, "conditionPrometheusQueryLanguage": condition}],
        "notificationChannels": channels,
    }


def _email_channel(gcloud: Gcloud, address: str) -> str:
    kind = "beta monitoring channels"
    create = gcloud.command(
        f"{kind} create",
        f"--display-name={address}",
        "--type=email",
        f"--channel-labels=email_address={address}",
        _NAME_ONLY,
    )
    existing = _find(gcloud, kind, f'labels.email_address="{address}"')
    return existing or gcloud.run(create) or "CHANNEL"  # a dry run gets no name


def _find(gcloud: Gcloud, kind: str, condition: str) -> str:
    names = gcloud.run(gcloud.command(f"{kind} list", f"--filter={condition}", _NAME_ONLY))
    return names.partition("\n")[0]
