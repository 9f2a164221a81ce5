# Builds and pushes both images. From the top of the checkout:
#   gcloud builds submit --config deploy/cloudbuild.yaml \
#     --substitutions _WORKER_IMAGE=...,_LAUNCHER_IMAGE=...
substitutions:
  _MODEL: openai/whisper-large-v3-turbo
  _PYTHON_VERSION: "3.11"
steps:
  - id: worker
    name: gcr.io/cloud-builders/docker
    args:
      - build
      - --file=Dockerfile.worker
      - --build-arg=MODEL=${_MODEL}
      - --build-arg=PYTHON_VERSION=${_PYTHON_VERSION}
      - --tag=${_WORKER_IMAGE}
      - .
  - id: launcher
    name: gcr.io/cloud-builders/docker
    waitFor: ["-"]
    args:
      - build
      - --file=deploy/Dockerfile.launcher
      - --build-arg=PYTHON_VERSION=${_PYTHON_VERSION}
      - --tag=${_LAUNCHER_IMAGE}
      - .
images:
  - ${_WORKER_IMAGE}
  - ${_LAUNCHER_IMAGE}
timeout: 7200s
options:
  diskSizeGb: 200
  logging: CLOUD_LOGGING_ONLY
