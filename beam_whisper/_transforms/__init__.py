"""Beam transforms: sources, resuming, bucketing, `Transcribe`, and the sinks."""
