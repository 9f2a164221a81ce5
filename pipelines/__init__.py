"""The programs: `python -m pipelines.transcribe`, and the other `beam-whisper` commands."""
