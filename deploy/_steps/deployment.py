"""The names of what a deployment makes."""

import argparse

from _steps.gcloud import Gcloud

REPOSITORY = "beam-whisper"


class Deployment:
    def __init__(self, given: argparse.Namespace, tag: str) -> None:
        self.given = given
        self.gcloud = Gcloud(given.project, given.dry_run)
        self.bucket = given.staging_bucket or f"gs://{given.project}-beam-whisper"
        # One for each tag, so that the schedule changes launcher and worker together.
        self.template = f"{self.bucket}/templates/{given.name}-{tag}.json"
        registry = f"{given.region}-docker.pkg.dev/{given.project}/{REPOSITORY}"
        self.images = {kind: f"{registry}/{kind}:{tag}" for kind in ("worker", "launcher")}
        self.subscription = f"projects/{given.project}/subscriptions/{given.name}"
        flags, names = vars(given), ("input", "manifest", "output", "model", "bigquery_table")
        # Of the job, as the user gave them.
        self.parameters: dict[str, str] = {name: flags[name] for name in names if flags[name]}
        self.parameters.update(given.parameter)

    def account(self, job: str) -> str:
        return f"beam-whisper-{job}@{self.given.project}.iam.gserviceaccount.com"
