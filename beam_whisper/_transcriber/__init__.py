"""From windows to a Transcript: scheduling, language, checks and retries, timestamps."""
