"""Code that runs in the server's own processes. Only this package imports vLLM or torch."""
