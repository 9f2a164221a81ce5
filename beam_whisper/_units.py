"""The shape of the audio that Whisper takes."""

SAMPLE_RATE = 16_000
WINDOW_SECONDS = 30
