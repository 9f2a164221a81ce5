"""The service accounts, and what each may do."""

from _steps.deployment import REPOSITORY, Deployment
from _steps.gcloud import stop

# A new service account takes a moment to become known to the other services.
_WAITS = (10, 30)
_GOOGLES_WORKER_ROLE, _WORKER_ROLE = "roles/dataflow.worker", "beamWhisperWorker"


def grant(deployment: Deployment) -> None:
    given, gcloud = deployment.given, deployment.gcloud
    project = ("projects", given.project)
    repository = ("artifacts repositories", REPOSITORY, f"--location={given.region}")
    staging = _bucket(deployment.bucket)
    roles = {
        "builder": [
            ("roles/logging.logWriter", project),
            ("roles/artifactregistry.writer", repository),
            ("roles/storage.objectViewer", staging),
        ],
        "worker": [
            (f"projects/{given.project}/roles/{_WORKER_ROLE}", project),
            ("roles/artifactregistry.reader", repository),
            ("roles/storage.objectAdmin", staging),
            ("roles/storage.legacyBucketReader", staging),  # Beam looks at the bucket itself
            *(("roles/storage.objectViewer", bucket) for bucket in _buckets_read(deployment)),
            ("roles/storage.objectUser", _bucket(deployment.parameters["output"])),
        ],
        "scheduler": [
            ("roles/dataflow.developer", project),
            ("roles/storage.objectViewer", staging),
            (
                "roles/iam.serviceAccountUser",
                ("iam service-accounts", deployment.account("worker")),
            ),
        ],
    }
    if given.on_arrival:
        del roles["scheduler"]
        subscription = ("pubsub subscriptions", deployment.subscription)
        roles["worker"] += [(f"roles/pubsub.{r}", subscription) for r in ("subscriber", "viewer")]
    for job in roles:
        exists = gcloud.command("iam service-accounts describe", deployment.account(job))
        gcloud.run(gcloud.command("iam service-accounts create", f"beam-whisper-{job}"), [exists])
    _define_worker_role(deployment)
    for job, bindings in roles.items():
        for role, resource in bindings:
            _bind(deployment, job, role, resource)
    _revoke_googles_worker_role(deployment)
    if given.bigquery_table:
        _grant_bigquery(deployment)


def _define_worker_role(deployment: Deployment) -> None:
    """Google's role as it is today, less Cloud Storage: it opens every bucket of the project."""
    gcloud = deployment.gcloud
    # gcloud refuses --project beside a predefined role.
    describe = ["gcloud", "iam", "roles", "describe", _GOOGLES_WORKER_ROLE]
    googles = gcloud.run([*describe, "--format=value(includedPermissions)"]).split(";")
    list_allowed = gcloud.command(
        "iam list-testable-permissions",
        f"//cloudresourcemanager.googleapis.com/projects/{deployment.given.project}",
        "--filter=NOT customRolesSupportLevel=NOT_SUPPORTED",
        "--format=value(name)",
    )
    allowed = set(gcloud.run(list_allowed).split())
    kept = [name for name in googles if name in allowed and not name.startswith("storage.")]
    if not kept and not deployment.given.dry_run:
        stop(f"No permission of {_GOOGLES_WORKER_ROLE} may go into a custom role.\n")
    permissions = "--permissions=" + (",".join(kept) or "THOSE_OF_BOTH_LISTS_BUT_STORAGE")
    settings = (_WORKER_ROLE, "--title=Dataflow Worker without storage", "--stage=GA", permissions)
    update = gcloud.command("iam roles update", *settings)
    gcloud.run(gcloud.command("iam roles create", *settings), unless=[update])


def _revoke_googles_worker_role(deployment: Deployment) -> None:
    """The account may have been given it before, and would then still read every bucket."""
    gcloud, project = deployment.gcloud, deployment.given.project
    member = f"serviceAccount:{deployment.account('worker')}"
    list_roles = gcloud.command(
        "projects get-iam-policy",
        project,
        "--flatten=bindings[].members",
        f'--filter=bindings.members="{member}"',
        "--format=value(bindings.role)",
    )
    if _GOOGLES_WORKER_ROLE in gcloud.run(list_roles).split():
        binding = (f"--member={member}", f"--role={_GOOGLES_WORKER_ROLE}", "--all")
        gcloud.run(gcloud.command("projects remove-iam-policy-binding", project, *binding))


def _buckets_read(deployment: Deployment) -> list[tuple[str, ...]]:
    names = ("input", "manifest", "replacements", "voices")
    paths = (deployment.parameters.get(name, "") for name in names)
    return sorted({_bucket(path) for path in paths if path.startswith("gs://")})


def _bind(deployment: Deployment, job: str, role: str, resource: tuple[str, ...]) -> None:
    kind, *names = resource
    command = deployment.gcloud.command(
        f"{kind} add-iam-policy-binding",
        *names,
        f"--member=serviceAccount:{deployment.account(job)}",
        f"--role={role}",
        # Needed wherever the policy has a conditional binding. Pub/Sub has neither.
        *([] if kind.startswith("pubsub") else ["--condition=None"]),
    )
    deployment.gcloud.run(command, waits=_WAITS)


def _grant_bigquery(deployment: Deployment) -> None:
    given = deployment.given
    *owner, dataset, _ = given.bigquery_table.replace(":", ".").split(".")
    project = owner[0] if owner else given.project
    _bind(deployment, "worker", "roles/bigquery.jobUser", ("projects", project))
    statement = (
        f"GRANT `roles/bigquery.dataEditor` ON SCHEMA `{project}.{dataset}` "
        f'TO "serviceAccount:{deployment.account("worker")}"'
    )
    query = ["bq", f"--project_id={given.project}", "query", "--nouse_legacy_sql", statement]
    deployment.gcloud.run(query)


def _bucket(path: str) -> tuple[str, ...]:
    return "storage buckets", "/".join(path.split("/")[:3])
