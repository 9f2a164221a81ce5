#!/usr/bin/env python3
"""Builds the images and the Flex Template, and sets up a nightly or a streaming job.

It needs only gcloud. Running it again updates what it made, and builds only if the
code or the model has changed.
"""

from _steps import access, alert, arrivals, build, flags, schedule
from _steps.deployment import REPOSITORY, Deployment

_APIS = ("artifactregistry", "cloudbuild", "compute", "dataflow", "iam")


def _prepare_project(deployment: Deployment) -> None:
    given, gcloud = deployment.given, deployment.gcloud
    optional = {"bigquery": given.bigquery_table, "monitoring": given.alert}
    optional["pubsub" if given.on_arrival else "cloudscheduler"] = True
    apis = [*_APIS, *(api for api, needed in optional.items() if needed)]
    gcloud.run(gcloud.command("services enable", *(f"{api}.googleapis.com" for api in apis)))
    place = f"--location={given.region}"
    gcloud.create("artifacts repositories", [REPOSITORY, place], "--repository-format=docker")
    gcloud.create("storage buckets", [deployment.bucket], place, "--uniform-bucket-level-access")


def _main() -> None:
    given = flags.parse(__doc__)
    if not given.no_build:
        build.check_sources()
    deployment = Deployment(given, tag=given.tag or build.source_digest(given))
    _prepare_project(deployment)
    if given.on_arrival:
        arrivals.notify(deployment)
    access.grant(deployment)
    if not given.no_build:
        build.images_and_template(deployment)
    if given.on_arrival:
        arrivals.start_or_update(deployment)
    else:
        schedule.create_or_update(deployment)
    if given.alert:
        alert.create_or_update(deployment)


if __name__ == "__main__":
    _main()
