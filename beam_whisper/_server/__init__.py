"""The vLLM process (flags, start, supervision) and its HTTP client."""
